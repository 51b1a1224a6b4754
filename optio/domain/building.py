"""What it takes to build a project: its toolchains, and its set-up."""

import re
from collections.abc import Collection
from enum import StrEnum
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from optio.domain.errors import Invalid
from optio.domain.text import cut
from optio.domain.values import AnyCase, Record, ShellScript, narrowed

NODE = "nodejs=22"
GIT_LFS = "git-lfs=3"

# No channel, URL or path can be written in this.
_PACKAGE = re.compile(r"([a-z0-9_][a-z0-9_.+-]{0,99})(?:(?:==?|[<>]=?)[0-9][a-z0-9_.*]{0,30})?")


class Preset(StrEnum):
    BASE = "base"
    NODE = "node"
    PYTHON = "python"
    GO = "go"
    RUST = "rust"
    FULL = "full"


_TOOLS = {
    Preset.NODE: [NODE, "pnpm=10", "yarn=1"],
    Preset.PYTHON: ["python=3.13", "pip", "uv"],
    Preset.GO: ["go"],
    Preset.RUST: ["rust"],
}
_MANIFESTS = {
    Preset.NODE: {"package.json"},
    Preset.PYTHON: {"pyproject.toml", "setup.py", "requirements.txt", "Pipfile"},
    Preset.GO: {"go.mod"},
    Preset.RUST: {"Cargo.toml"},
}
_TEST_COMMANDS = {
    "pnpm-lock.yaml": "pnpm test",
    "yarn.lock": "yarn test",
    "package.json": "npm test",
    "uv.lock": "uv run pytest",
    **dict.fromkeys(_MANIFESTS[Preset.PYTHON], "pytest"),
    "go.mod": "go test ./...",
    "Cargo.toml": "cargo test",
}


def _words(given: Any) -> Any:
    return given.replace(",", " ").split() if isinstance(given, str) else given or []


def _package(spec: str) -> str:
    if not _PACKAGE.fullmatch(spec):
        raise Invalid(f"`{cut(spec, 100)}` is not a conda-forge package, such as jq or python=3.12")
    return spec


def _package_name(spec: str) -> str:
    return re.split("[=<>]", spec)[0]


_Package = Annotated[str, AnyCase, AfterValidator(_package)]
_BlankIsNone = BeforeValidator(lambda given: None if isinstance(given, str) and not given.strip() else given)


class Build(Record):
    image_preset: Annotated[Preset, AnyCase, BeforeValidator(lambda given: given or "base")] = Preset.BASE
    """The toolchains on the agent's PATH. A repo's is guessed from its files when it is added."""
    extra_packages: Annotated[list[_Package], Field(max_length=100), BeforeValidator(_words)] = Field(
        default_factory=list
    )
    """More conda-forge packages, such as `jq` or `python=3.12`: a list, or separated by commas or spaces."""
    setup_commands: Annotated[ShellScript | None, _BlankIsNone] = None
    """Shell lines that run in each new worktree or folder, before the agent."""

    @property
    def build(self) -> "Build":
        return narrowed(self, Build)

    @property
    def packages(self) -> list[str]:
        """An extra package takes the place of the preset's one of that name."""
        presets = [preset for preset in _TOOLS if self.image_preset in (preset, Preset.FULL)]
        specs = [*(spec for preset in presets for spec in _TOOLS[preset]), *self.extra_packages]
        return sorted({_package_name(spec): spec for spec in specs}.values())


class Detected(Record):
    image_preset: Preset
    languages: list[Preset]
    test_command: str | None


def detect(root_files: Collection[str]) -> Detected:
    languages = [preset for preset, manifests in _MANIFESTS.items() if manifests.intersection(root_files)]
    return Detected(
        image_preset=Preset.FULL if len(languages) > 1 else next(iter(languages), Preset.BASE),
        languages=languages,
        test_command=next((command for file, command in _TEST_COMMANDS.items() if file in root_files), None),
    )

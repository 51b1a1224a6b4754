"""A turn's place in its sandbox: its folders, its token, and the scripts that Optio runs there."""

import json
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from urllib.parse import urlsplit

from pydantic import TypeAdapter, ValidationError

from optio.db.tables import Run, Turn
from optio.domain.errors import TooLarge
from optio.domain.text import Redactor, tail
from optio.sandboxes.base import Job, Runner, TurnStopped
from optio.services.accounts.vault import Vault
from optio.settings import Settings

SETUP_STEP = "setup"

_KEPT_OUTPUT = 1 << 20
_VARIABLES = TypeAdapter(dict[str, str])
_CACHES = {
    "NPM_CONFIG_CACHE": "npm",
    "PNPM_HOME": "pnpm",
    "YARN_CACHE_FOLDER": "yarn",
    "YARN_GLOBAL_FOLDER": "yarn-berry",
    "COREPACK_HOME": "corepack",
    "PIP_CACHE_DIR": "pip",
    "UV_CACHE_DIR": "uv",
    "CARGO_HOME": "cargo",
    "GOMODCACHE": "go-modules",
    "GOCACHE": "go-build",
}


@dataclass(frozen=True)
class Said:
    code: int
    text: str
    """The end of the output, redacted."""


@dataclass(frozen=True)
class Handout:
    """What one kind of task gives its agent."""

    task: str
    env: dict[str, str] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Desk:
    turn: Turn
    run: Run
    runner: Runner
    token: str
    redact: Redactor
    script_timeout_s: float

    @property
    def folder(self) -> str:
        """The same in every turn, because some agents file a conversation under its folder's name."""
        return f"{self.runner.root}/tasks/{self.run.id}"

    @property
    def home(self) -> str:
        return f"{self.runner.root}/homes/{self.run.id}"

    @property
    def setup_folder(self) -> str:
        return f"{self.home}/.optio"

    @property
    def env(self) -> dict[str, str]:
        env = {"HOME": self.home, "TMPDIR": f"{self.home}/tmp", "OPTIO_TASK_ID": str(self.run.id)}
        env |= {name: f"{self.runner.root}/cache/{folder}" for name, folder in _CACHES.items()}
        if self.runner.proxy_url:
            proxy = f"http://optio:{self.token}@{urlsplit(self.runner.proxy_url).netloc}"
            routes = {"http_proxy": proxy, "https_proxy": proxy, "no_proxy": "127.0.0.1,localhost,::1"}
            env |= (
                routes | {name.upper(): value for name, value in routes.items()} | {"NODE_USE_ENV_PROXY": "1"}
            )
        return env

    @property
    def files(self) -> dict[str, str]:
        return {f"{self.home}/tmp/.keep": ""}

    async def exported(self) -> dict[str, str]:
        """The variables that set-up changed, unless the agent has since spoilt their file."""
        if SETUP_STEP in self.turn.report.steps:
            with suppress(ValidationError, TooLarge):
                written = await self.runner.read_file(f"{self.setup_folder}/exported.json", _KEPT_OUTPUT)
                return _VARIABLES.validate_json(written or b"{}")
        return {}

    async def script(
        self,
        name: str,
        env: dict[str, str],
        *,
        step: str | None = None,
        files: dict[str, str] | None = None,
        lock: str | None = None,
        despite_stop: bool = False,
    ) -> Said:
        """Run `scripts/<name>.sh` once for this step of the turn. A repeat reads the same result."""
        job = Job(
            argv=["sh", "-euc", source(f"{name}.sh"), name],
            cwd=self.folder,
            timeout_s=self.script_timeout_s,
            env=await self.exported() | self.env | env,
            files=self.files | (files or {}),
            lock=lock,
            despite_stop=despite_stop,
        )
        await self.runner.start(self.turn.id, step or name, job)
        offset, kept = 0, b""
        while output := await self.runner.read(self.turn.id, step or name, offset):
            offset, kept = offset + len(output.data), (kept + output.data)[-_KEPT_OUTPUT:]
            if output.exit and not output.exit.stopped:
                text = self.redact(kept.decode(errors="replace")).strip()
                late = f"\nIt was ended after {self.script_timeout_s:.0f} s." if output.exit.timed_out else ""
                return Said(output.exit.code, tail(text, 3000) + late)
            if output.exit:
                break
        raise TurnStopped


class Desks:
    def __init__(self, vault: Vault, settings: Settings) -> None:
        self._vault = vault
        self._script_timeout_s = settings.repo_init_timeout_ms / 1000

    def seal(self, turn: Turn, secrets: dict[str, str]) -> bytes:
        return self._vault.seal(json.dumps(secrets), turn.id)

    def unseal(self, turn: Turn) -> dict[str, str]:
        return dict(json.loads(self._vault.open(turn.sealed_secrets, turn.id))) if turn.sealed_secrets else {}

    def at(self, runner: Runner, turn: Turn, run: Run, secrets: dict[str, str] | None = None) -> Desk:
        """By default with the secrets that the turn started with."""
        token = self._vault.turn_token(turn.id)
        redact = Redactor([token, *(secrets or self.unseal(turn)).values()])
        return Desk(turn, run, runner, token, redact, self._script_timeout_s)


@cache
def source(name: str) -> str:
    return (files(__package__) / "scripts" / name).read_text()

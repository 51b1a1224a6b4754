"""The sample app, from `examples/support-desk`."""

import json
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_IN_A_WHEEL = Path(__file__).with_name("support-desk")
FOLDER = _IN_A_WHEEL if _IN_A_WHEEL.is_dir() else Path(__file__).parents[3] / "examples" / "support-desk"
TEMPLATE = "draft_reply"


def read(name: str) -> str:
    return (FOLDER / name).read_text(encoding="utf-8")


def command() -> str:
    return f"python3 -c {shlex.quote(read('agent.py'))}"


@dataclass(frozen=True)
class Names:
    slug: str
    table: str
    agent: str

    @classmethod
    def other_than(cls, taken: set[str]) -> "Names":
        """Numbered if need be, so that they replace nothing in a data folder that was in use before."""
        names, number = cls("support-desk", "tickets", "Support Bot"), 1
        while taken & set(vars(names).values()):
            number += 1
            names = cls(f"support-desk-{number}", f"tickets_{number}", f"Support Bot {number}")
        return names

    def manifest(self) -> dict[str, Any]:
        manifest: dict[str, Any] = json.loads(read("manifest.json")) | {"slug": self.slug}
        manifest["tables"][0]["name"] = self.table
        manifest["tasks"][TEMPLATE] |= {"table": self.table, "agent": self.agent}
        return manifest

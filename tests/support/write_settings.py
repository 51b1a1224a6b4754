"""Writes the table in docs/settings.md from the settings' own descriptions: `make settings`."""

import re
from pathlib import Path

from optio.settings import Settings

PAGE = Path(__file__).parents[2] / "docs/settings.md"
IN_THE_HOME = {"data_dir": "~/.local/share/optio", "cache_dir": "~/.cache/optio"}


def row(name, field):
    default = IN_THE_HOME.get(name, field.default)
    shown = "off" if default is False else f"`{default}`" if default else ""
    return f"| `OPTIO_{name.upper()}` | {shown} | {field.description} |\n"


def page():
    table = "".join(row(name, field) for name, field in Settings.model_fields.items())
    return re.sub(r"(?m)(^\| `OPTIO_.*\n)+", lambda _: table, PAGE.read_text(), count=1)


if __name__ == "__main__":
    PAGE.write_text(page())

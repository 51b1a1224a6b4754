"""The runner as one file, which any Python from 3.9 can run."""

import io
import json
import zipfile
from functools import cache
from pathlib import Path

from optio.sandboxes.runner.server import Config

SPOOL_LIMIT = 1 << 30
PYTHON_OPTIONS = ["-IS", "-X", "utf8"]


@cache
def runner_zip() -> bytes:
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as files:
        files.writestr("__main__.py", "from runner.server import main\nmain()\n")
        for module in Path(__file__).with_name("runner").glob("*.py"):
            files.write(module, f"runner/{module.name}")
    return archive.getvalue()


def runner_command(python: Path, archive: Path, config: Config) -> list[str]:
    return [str(python), *PYTHON_OPTIONS, str(archive), json.dumps(config)]

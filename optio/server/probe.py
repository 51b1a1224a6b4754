"""Runs one script in a sandbox of its own, with no server."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from uuid import uuid4

from optio.domain.errors import Incurable
from optio.programs import Programs
from optio.sandboxes import open_sandboxes
from optio.sandboxes.base import Job, Sandboxes, SandboxLost
from optio.settings import Settings

_TIMEOUT_S = 60


async def run_alone(sandboxes: Sandboxes, script: str, files: Mapping[str, bytes]) -> tuple[bool, str]:
    """Whether it succeeded, and what it printed."""
    sandbox, turn, printed = uuid4(), uuid4(), bytearray()
    try:
        await sandboxes.create(sandbox)
        runner = await sandboxes.connect(sandbox)
        for name, data in files.items():
            await runner.write_file(f"{runner.root}/{name}", data)
        await runner.start(turn, "script", Job(["sh", "-c", script], runner.root, _TIMEOUT_S))
        while output := await runner.read(turn, "script", len(printed)):
            printed += output.data
            if output.exit:
                return output.exit.code == 0, printed.decode(errors="replace").strip()
        raise SandboxLost("The sandbox lost its job.")
    finally:
        await sandboxes.destroy(sandbox)


async def try_sandbox(settings: Settings) -> str:
    """On this machine or its cluster. Raises what a task would meet."""
    with tempfile.TemporaryDirectory() as folder:
        settings = settings.model_copy(update={"data_dir": Path(folder)})
        sandboxes = open_sandboxes(settings, Programs(settings), uuid4())
        try:
            await sandboxes.check()
            has_git, version = await run_alone(sandboxes, "git --version", {})
        finally:
            await sandboxes.close()
    if not has_git:
        raise Incurable("A sandbox starts, but has no git. Install git among the system's programs.")
    return f"One starts, with {version}."

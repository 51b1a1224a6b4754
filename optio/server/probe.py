"""Tries a sandbox on this machine or its cluster, with no server running."""

import tempfile
from pathlib import Path
from uuid import uuid4

from optio.domain.errors import Incurable
from optio.programs import Programs
from optio.sandboxes import open_sandboxes
from optio.sandboxes.base import Job
from optio.settings import Settings


async def try_sandbox(settings: Settings) -> str:
    """Make one, run git in it and remove it. Raises what a task would meet."""
    sandbox, turn, said = uuid4(), uuid4(), b""
    with tempfile.TemporaryDirectory() as folder:
        settings = settings.model_copy(update={"data_dir": Path(folder)})
        sandboxes = open_sandboxes(settings, Programs(settings), uuid4())
        try:
            await sandboxes.check()
            try:
                await sandboxes.create(sandbox)
                runner = await sandboxes.connect(sandbox)
                await runner.start(turn, "probe", Job(["git", "--version"], runner.root, timeout_s=30))
                while (output := await runner.read(turn, "probe", len(said))) and not output.exit:
                    said += output.data
            finally:
                await sandboxes.destroy(sandbox)
        finally:
            await sandboxes.close()
    if not output or not output.exit or output.exit.code:
        raise Incurable("A sandbox starts, but has no git. Install git among the system's programs.")
    return f"One starts, with {(said + output.data).decode(errors='replace').strip()}."

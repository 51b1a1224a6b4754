"""Fetch every agent CLI at the version that Optio pins, and put a launcher for each in the folder given."""

import asyncio
import shlex
import sys
from pathlib import Path

from optio.agent_types import AGENT_TYPES
from optio.programs import Programs
from optio.settings import Settings


async def fetch(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    programs = Programs(Settings())
    for program in filter(None, (agent.program for agent in AGENT_TYPES.values())):
        # Not a link, because a CLI finds its own files by the path that it was started with.
        target, launcher = await programs.npm_program(program), folder / program.command
        launcher.write_text(f'#!/bin/sh\nexec {shlex.quote(str(target))} "$@"\n')
        launcher.chmod(0o755)


asyncio.run(fetch(Path(sys.argv[1])))

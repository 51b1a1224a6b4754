"""PostgreSQL and Temporal in a process that starts each again when it dies. Prints their addresses."""

import asyncio
import sys
from pathlib import Path

from optio.programs import Programs
from optio.server import process
from optio.server.embedded import run_postgres, run_temporal
from optio.settings import Settings


async def serve(folder):
    programs = Programs(Settings())
    async with (
        run_postgres(programs, folder / "postgres") as url,
        run_temporal(programs, folder / "temporal") as temporal,
    ):
        print(url, temporal.address, flush=True)
        await asyncio.Future()


process.run(serve(Path(sys.argv[1])))

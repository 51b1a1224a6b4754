"""The embedded PostgreSQL: on loopback, behind a password that only its folder holds."""

import asyncio
import secrets
import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from signal import SIGINT

from yarl import URL

from optio.domain.errors import CannotStart
from optio.programs import Programs
from optio.server.data_folder import kept_secret
from optio.server.embedded.ports import LOOPBACK, choose_port
from optio.server.embedded.supervisor import Supervisor, supervising

PACKAGE = "postgresql=18"
OPTIONS = [
    f"--listen_addresses={LOOPBACK}",
    "--unix_socket_directories=",  # a data folder's path may be too long for a socket
    "--max_connections=200",
    "--timezone=UTC",
    "--jit=off",  # compiling takes longer than any query of ours
    "--log_checkpoints=off",
]


@asynccontextmanager
async def run_postgres(programs: Programs, folder: Path) -> AsyncIterator[str]:
    """Yield the URL of a database that is ready."""
    async with supervising("PostgreSQL", await programs.conda(PACKAGE), folder) as supervisor:
        data, password_file = supervisor.folder / "data", supervisor.folder / "password"
        if not data.exists():
            await _create_cluster(supervisor, data, password_file)
        elif not password_file.exists():
            raise CannotStart(f"PostgreSQL's password is missing. Restore {password_file} from a backup.")
        # We hold the folder's lock, so this names a dead process, whose id another may have by now.
        (data / "postmaster.pid").unlink(missing_ok=True)
        port = choose_port(folder / "port")
        async with supervisor.serving(
            ["postgres", "-D", data, f"--port={port}", *OPTIONS],
            port=port,
            ready_text="database system is ready to accept connections",
            stop=SIGINT,  # SIGTERM would wait for every client to leave
        ):
            yield url_of(folder)


def url_of(folder: Path) -> str:
    password, port = ((folder / name).read_text().strip() for name in ("password", "port"))
    return f"postgresql://optio:{password}@{LOOPBACK}:{port}/postgres"


async def run_client(programs: Programs, url: str, program: str, *arguments: str) -> None:
    """The password goes in the environment, which other users cannot read."""
    address, prefix = URL(url), await programs.conda(PACKAGE)
    process = await asyncio.create_subprocess_exec(
        prefix / "bin" / program,
        f"--dbname={address.with_password(None)}",
        *arguments,
        env={"PGPASSWORD": address.password or ""},
        stderr=asyncio.subprocess.PIPE,
    )
    _, complaint = await process.communicate()
    if process.returncode:
        raise CannotStart(f"{program} failed: {complaint.decode(errors='replace').strip()}")


async def _create_cluster(supervisor: Supervisor, data: Path, password_file: Path) -> None:
    kept_secret(password_file, secrets.token_hex(24))
    draft = data.with_suffix(".new")
    shutil.rmtree(draft, ignore_errors=True)
    await supervisor.run(
        [
            "initdb",
            f"--pgdata={draft}",
            "--username=optio",
            f"--pwfile={password_file}",
            "--auth=scram-sha-256",
            "--encoding=UTF8",
            "--locale=C",
            "--locale-provider=builtin",  # folds every letter, and no system upgrade changes its order
            "--builtin-locale=C.UTF-8",
        ]
    )
    draft.rename(data)

"""The embedded Gitea: a real git host on loopback, for the demo."""

import json
import re
import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from signal import SIGTERM

from optio.domain.errors import CannotStart
from optio.programs import Programs
from optio.server.embedded.ports import LOOPBACK, choose_port
from optio.server.embedded.supervisor import Argv, Supervisor, supervising

USER = "optio"

CONFIG = """\
[server]
LFS_START_SERVER = true
HTTP_ADDR = {host}
HTTP_PORT = {port}
ROOT_URL = http://{host}:{port}/
OFFLINE_MODE = true
DISABLE_SSH = true
GRACEFUL_HAMMER_TIME = 1s
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 10000
[security]
INSTALL_LOCK = true
[service]
DISABLE_REGISTRATION = true
[webhook]
ALLOWED_HOST_LIST = loopback
[picture]
DISABLE_GRAVATAR = true
ENABLE_FEDERATED_AVATAR = false
[indexer]
ISSUE_INDEXER_TYPE = db
[cron.update_checker]
ENABLED = false
[actions]
ENABLED = false
[log]
logger.router.MODE =
"""


@dataclass(frozen=True)
class Gitea:
    url: str
    user: str
    """A site admin."""
    password: str = field(repr=False)
    token: str = field(repr=False)


@asynccontextmanager
async def run_gitea(programs: Programs, folder: Path) -> AsyncIterator[Gitea]:
    if re.search("[#?%]", str(folder.absolute())):  # it reads its database's path as a URL
        raise CannotStart(f"Gitea cannot use {folder}. Choose a folder with no #, ? or % in its path.")
    async with supervising("Gitea", await programs.conda("gitea=1.25"), folder) as supervisor:
        port = choose_port(folder / "port")
        config, account = supervisor.folder / "app.ini", supervisor.folder / "account.json"
        config.touch(mode=0o600)
        config.write_text(CONFIG.format(host=LOOPBACK, port=port))
        gitea: Argv = ["gitea", f"--work-path={supervisor.folder}", f"--config={config}"]
        if not account.exists():
            shutil.rmtree(folder / "data", ignore_errors=True)  # what an interrupted first start left
        async with supervisor.serving([*gitea, "web"], port=port, ready_text="Listen: http", stop=SIGTERM):
            if not account.exists():
                account.write_text(json.dumps(await _create_admin(supervisor, gitea)))
            yield Gitea(f"http://{LOOPBACK}:{port}", USER, **json.loads(account.read_text()))


async def _create_admin(supervisor: Supervisor, gitea: Argv) -> dict[str, str]:
    who = [f"--username={USER}", f"--email={USER}@example.invalid", "--admin"]
    keys = ["--random-password", "--must-change-password=false", "--access-token"]
    output = await supervisor.run([*gitea, "admin", "user", "create", *who, *keys])
    found = re.search(r"(?s)password is '(?P<password>\S+)'.*created\.\.\. (?P<token>[0-9a-f]{40})", output)
    if not found:
        raise CannotStart(f"Gitea made no token for its admin. Delete {supervisor.folder} and start again.")
    return found.groupdict()

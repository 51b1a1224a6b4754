import asyncio
import os
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from urllib.parse import urlsplit

import httpx
import psutil
import psycopg
import pytest
from temporalio.client import Client

from optio.domain.errors import CannotStart
from optio.programs import Programs
from optio.server.embedded import run_gitea, run_postgres, run_temporal, supervisor
from optio.settings import Settings
from tests.support.waiting import until

programs = Programs(Settings())


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "an awkward name: é #1?" / ("deep" * 30)


def servers_in(folder):
    return [p for p in psutil.process_iter(["cwd"]) if (p.info["cwd"] or "").startswith(str(folder))]


def main_process(folder):
    (server,) = set(servers_in(folder)) & set(psutil.Process().children())
    return server


def listening_hosts(process):
    return {c.laddr.ip for c in process.net_connections() if c.status == psutil.CONN_LISTEN}


def query(url, sql):
    with psycopg.connect(url) as connection:
        cursor = connection.execute(sql)
        return cursor.fetchone() if cursor.description else None


def try_query(url, sql):
    with suppress(psycopg.OperationalError):
        return query(url, sql)


async def test_postgres_is_private_durable_and_folds_every_letter(folder, monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", "made-up")
    async with run_postgres(programs, folder) as url:
        settings = "current_setting('fsync'), current_setting('timezone'), current_setting('jit')"
        assert query(url, f"select 'ÉЖ' ilike 'éж', {settings}") == (True, "on", "UTC", "off")
        with pytest.raises(psycopg.OperationalError, match="password"):
            psycopg.connect(url, password="wrong")
        server = main_process(folder)
        assert listening_hosts(server) == {"127.0.0.1"}
        assert os.getsid(server.pid) != os.getsid(0)
        assert "GITHUB_TOKEN" not in server.environ()
        assert folder.stat().st_mode & 0o077 == 0
    assert not servers_in(folder)


async def test_a_killed_postgres_returns_at_its_address_with_its_data(folder):
    async with run_postgres(programs, folder) as url:
        query(url, "create table kept as select 7")
        (first := main_process(folder)).kill()
        await asyncio.to_thread(until, lambda: not first.is_running())
        assert await asyncio.to_thread(until, lambda: try_query(url, "table kept")) == (7,)


async def test_postgres_moves_when_its_last_port_is_taken(folder):
    async with run_postgres(programs, folder) as first:
        query(first, "create table kept as select 7")
    with socket.create_server(("127.0.0.1", urlsplit(first).port)):
        async with run_postgres(programs, folder) as second:
            assert query(second, "table kept") == (7,)


async def test_an_interrupted_first_start_does_not_spoil_the_folder(folder):
    async def start():
        async with run_postgres(programs, folder):
            await asyncio.Event().wait()

    starting = asyncio.create_task(start())
    await asyncio.to_thread(until, lambda: any(folder.glob("*/PG_VERSION")))
    starting.cancel()
    await asyncio.wait([starting])
    async with run_postgres(programs, folder) as url:
        assert query(url, "select 1") == (1,)


async def test_a_server_that_cannot_start_shows_its_log(folder):
    async with run_postgres(programs, folder):
        pass
    shutil.rmtree(folder / "data" / "pg_wal")
    with pytest.raises(CannotStart, match=r"(?s)server\.log ends with.*pg_wal"):
        async with run_postgres(programs, folder):
            pass


async def test_a_folder_serves_one_server_at_a_time(folder, monkeypatch):
    async with run_postgres(programs, folder) as url:
        with monkeypatch.context() as patch:
            patch.setattr(supervisor, "STOP_TIMEOUT_S", 0)
            with pytest.raises(CannotStart, match="Another PostgreSQL is running"):
                async with run_postgres(programs, folder):
                    pass
        assert query(url, "select 1") == (1,)


HOLD_SERVERS = """
import asyncio, pathlib, sys
from optio.programs import Programs
from optio.server.embedded import run_postgres, run_temporal
from optio.settings import Settings

async def main(programs, folder):
    async with run_postgres(programs, folder / "pg") as url, run_temporal(programs, folder / "t") as temporal:
        print(url, temporal.address, flush=True)
        await asyncio.Event().wait()

asyncio.run(main(Programs(Settings(cache_dir=sys.argv[1])), pathlib.Path(sys.argv[2])))
"""


@pytest.mark.slow
async def test_servers_end_with_a_killed_optio_and_the_next_start_has_their_data(folder):
    argv = [sys.executable, "-c", HOLD_SERVERS, Settings().cache_dir, folder]
    holder = await asyncio.create_subprocess_exec(*argv, stdout=subprocess.PIPE)
    try:
        url, address = (await holder.stdout.readline()).decode().split()
        query(url, "create table kept as select 7")
        await (await Client.connect(address)).start_workflow("Kept", id="kept", task_queue="none")
    finally:
        holder.send_signal(signal.SIGKILL)
        await holder.wait()

    async with run_postgres(programs, folder / "pg") as url, run_temporal(programs, folder / "t") as temporal:
        assert query(url, "table kept") == (7,)
        assert temporal.address == address
        workflow = (await Client.connect(address)).get_workflow_handle("kept")
        assert (await workflow.describe()).workflow_type == "Kept"
        assert listening_hosts(main_process(folder / "t")) == {"127.0.0.1"}
        async with httpx.AsyncClient(trust_env=False) as http:
            assert (await http.get(temporal.ui_url)).status_code == 200
    assert not servers_in(folder)


async def test_gitea_keeps_its_address_its_admin_and_its_repos(tmp_path):
    folder = tmp_path / "with spaces"
    async with httpx.AsyncClient(trust_env=False, timeout=60) as http:
        async with run_gitea(programs, folder) as first:
            token = {"Authorization": f"token {first.token}"}
            repo = {"name": "kept", "auto_init": True}
            (await http.post(f"{first.url}/api/v1/user/repos", json=repo, headers=token)).raise_for_status()
        async with run_gitea(programs, folder) as gitea:
            assert gitea == first
            assert listening_hosts(main_process(folder)) == {"127.0.0.1"}
            me = await http.get(f"{gitea.url}/api/v1/user", auth=(gitea.user, gitea.password))
            assert me.json()["is_admin"]
            readme = await http.get(
                f"{gitea.url}/api/v1/repos/{gitea.user}/kept/raw/README.md", headers=token
            )
            assert "kept" in readme.text


async def test_gitea_refuses_a_path_that_would_put_its_database_elsewhere(folder):
    with pytest.raises(CannotStart, match="Choose a folder with no #"):
        async with run_gitea(programs, folder):
            pass

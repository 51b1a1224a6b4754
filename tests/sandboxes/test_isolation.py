"""What a local sandbox cannot reach."""

import shlex
from pathlib import Path
from uuid import uuid4

import pytest

from optio.domain.errors import CannotStart, Incurable
from optio.programs import NpmProgram, Programs
from optio.sandboxes import bubblewrap, machine
from tests.sandboxes.support import printed, run, serving


@pytest.fixture
def kind():
    return "local"


async def test_the_agent_is_an_ordinary_user_with_working_tools(runner):
    assert await printed(runner, "whoami; id -u; pwd") == "agent\n1000\n/workspace"
    assert await printed(runner, "grep -E 'Cap(Prm|Eff)' /proc/self/status | cut -f2 | sort -u") == "0" * 16
    authorities = "import ssl; print(len(ssl.create_default_context().get_ca_certs()) > 0)"
    assert await printed(runner, f"{machine.PYTHON.parent}/python3 -c '{authorities}'") == "True"
    assert await printed(runner, "kill -9 1; echo unharmed") == "unharmed"


async def test_only_its_own_files_are_in_sight(sandboxes, sandbox, settings, tmp_path, monkeypatch):
    tools, other = settings.agent_path[0], uuid4()
    monkeypatch.setenv("HOME", str(tools / "home"))
    for folder in tools, tools / "home", settings.data_dir, tmp_path:
        folder.mkdir(exist_ok=True)
        (folder / "marker").touch()
    await sandboxes.create(other)
    await printed(await sandboxes.connect(other), "touch marker /tmp/marker")
    await sandboxes.create(sandbox)
    runner = await sandboxes.connect(sandbox)
    assert (
        await printed(runner, f"find /workspace /run /tmp {tmp_path} -name marker | sort -u")
        == f"{tools}/marker"
    )
    for hidden in "/etc/shadow", "/etc/ssl/private", __file__:
        assert (await run(runner, f"test -e {hidden}"))[1].code == 1


async def test_what_it_shares_is_read_only(runner, settings):
    programs = Programs(settings)
    shared = ["/", "/usr", "/etc/passwd", "/run/optio/gateway", "/proc/sys/kernel/core_pattern"]
    for path in *shared, programs.npm_dir, programs.conda_dir, *settings.agent_path:
        await printed(runner, "test -e {0} && test ! -w {0}".format(shlex.quote(str(path))))


async def test_the_hosts_loopback_is_out_of_reach(runner):
    async with serving(lambda reader, writer: writer.close()) as port:
        text, _ = await run(
            runner, f"""python3 -c 'import socket; socket.socket().connect(("127.0.0.1", {port}))'"""
        )
    assert "ConnectionRefusedError" in text
    assert await printed(runner, "tail -n +3 /proc/net/dev | cut -d: -f1 | grep -v -E 'tunl0|sit0'") == "lo"


async def test_a_link_that_leads_out_of_sight_is_explained(sandboxes, sandbox, settings, tmp_path):
    (tmp_path / "real").touch(0o755)
    (settings.agent_path[0] / "tool").symlink_to(tmp_path / "real")
    with pytest.raises(Incurable, match="which sandboxes cannot see"):
        await sandboxes.locate(sandbox, NpmProgram("tool", "tool", {}))


async def test_a_mac_is_told_the_ways_out(sandboxes, monkeypatch):
    monkeypatch.setattr("sys.platform", "darwin")
    with pytest.raises(CannotStart, match=r"need Linux.*--sandbox none"):
        await sandboxes.check()


async def test_ubuntu_is_told_how_to_lift_its_limit(sandboxes, tmp_path, monkeypatch):
    limit = Path(tmp_path, "apparmor_restrict_unprivileged_userns")
    limit.write_text("1\n")
    monkeypatch.setattr(bubblewrap, "_APPARMOR_LIMIT", limit)
    monkeypatch.setattr(bubblewrap, "_ISOLATION", ["--fail"])
    with pytest.raises(CannotStart, match=rf"bwrap: .*sysctl -w kernel.{limit.name}=0.*--sandbox none"):
        await sandboxes.check()

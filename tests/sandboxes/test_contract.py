"""What every kind of sandbox promises."""

import asyncio
import os
import signal
import sys
from uuid import uuid4

import pytest

from optio.domain.errors import Invalid, TooLarge
from optio.sandboxes import bundle
from optio.sandboxes.base import Exit, Output, RunnerUnreachable, SandboxLost, TurnStopped
from tests.sandboxes.support import (
    begin,
    follow,
    gateway_listener,
    printed,
    processes_of,
    run,
    sandboxes_for,
    serving,
    shell,
    unruly,
)


async def test_a_job_gets_its_input_files_folder_and_environment(runner):
    folder = f"{runner.root}/new/folder"
    text, ending = await run(
        runner,
        'cat - ../../made/note; echo "$PWD $GREETING $LANG" >&2; exit 3',
        cwd=folder,
        stdin="é\n",
        env={"GREETING": "hello"},
        files={f"{runner.root}/made/note": "ü\n"},
    )
    assert (text, ending) == (f"é\nü\n{folder} hello {runner.env['LANG']}\n", Exit(3))


async def test_every_way_to_end_has_its_exit(runner):
    assert (await run(runner, "kill -9 $$"))[1] == Exit(137)
    assert (await run(runner, "sleep 60", timeout_s=0.02))[1] == Exit(143, timed_out=True)
    assert await run(runner, "echo out; echo err >&2", merge_stderr=False) == (
        "out\n",
        Exit(0, stderr="err\n"),
    )
    _, ending = await run(runner, "seq 200000 >&2", merge_stderr=False)
    assert ending.stderr.endswith("200000\n")
    assert len(ending.stderr) < 100_000
    for unusable in {"argv": ["no-such-program"]}, {"env": {"A": "\0"}}, {"env": {"A": "a" * 3_000_000}}:
        text, ending = await run(runner, "true", **unusable)
        assert (text[:10], ending) == ("Cannot run", Exit(127))


async def test_large_input_and_output_arrive_whole_in_bounded_pieces(runner, turn):
    text = "".join(f"{number}\n" for number in range(700_000))
    await runner.start(uuid4(), "step", shell(runner, "sleep 60", stdin=text))
    await runner.start(turn, "step", shell(runner, "cat", stdin=text))
    assert await follow(runner, turn) == (text, Exit(0))
    assert await runner.read(turn, "step", 5) == Output(text[5:].encode()[: 1 << 20], None)
    assert await runner.read(turn, "step", len(text)) == Output(b"", Exit(0))


async def test_a_flood_is_ended(sandboxes, sandbox, monkeypatch):
    monkeypatch.setattr(bundle, "SPOOL_LIMIT", 100_000)
    await sandboxes.create(sandbox)
    assert await run(await sandboxes.connect(sandbox), "yes") == ("y\n" * 50_000, Exit(143, flooded=True))


async def test_a_step_starts_once(runner, turn):
    assert await runner.read(turn, "step", 0) is None
    job = shell(runner, "echo x >> count")
    await asyncio.gather(*(runner.start(turn, "step", job) for _ in range(3)))
    await follow(runner, turn)
    await runner.stop(turn)
    await runner.start(turn, "step", job)
    assert await printed(runner, "cat count") == "x"


async def test_a_read_waits_for_output_and_may_be_given_up(runner, turn):
    await begin(runner, turn, "mkfifo gate; echo a; cat gate")
    abandoned, waiting = (asyncio.create_task(runner.read(turn, "step", 2)) for _ in range(2))
    await printed(runner, "true")
    assert not waiting.done()
    abandoned.cancel()
    await printed(runner, "echo b > gate")
    assert (await waiting).data == b"b\n"


@pytest.mark.parametrize("how", ["exit", "stop", "supervisor killed"])
async def test_nothing_outlives_its_job(runner, turn, how):
    bystander = uuid4()
    await begin(runner, bystander, f"echo {bystander}; sleep 60; true")
    await begin(
        runner, turn, unruly(turn) + {"exit": "", "stop": "sleep 60"}.get(how, "kill -9 $PPID; sleep 60")
    )
    if how == "stop":
        assert processes_of(turn)
        await runner.stop(turn)
        assert not processes_of(turn)
    _, ending = await follow(runner, turn)
    assert ending == {"exit": Exit(0), "stop": Exit(143, stopped=True)}.get(how, Exit(137))
    assert not processes_of(turn)
    assert processes_of(bystander)


async def test_a_stop_catches_a_process_that_keeps_changing_its_pid(runner, turn):
    script = """
import os, signal, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
print("ready", flush=True)
if os.fork():
    time.sleep(60)
end = time.time() + 10
while time.time() < end:
    os.setsid()
    if os.fork():
        os._exit(0)
print("got away")
"""
    await begin(runner, turn, "", argv=["python3", "-ISc", script])
    await runner.stop(turn)
    assert await follow(runner, turn) == ("ready\n", Exit(137, stopped=True))


async def test_a_stopped_job_may_tidy_up(runner, turn):
    await begin(runner, turn, "trap 'echo bye; exit 7' TERM; echo hi; while :; do sleep 0.01 & wait; done")
    await runner.stop(turn)
    assert await follow(runner, turn) == ("hi\nbye\n", Exit(7, stopped=True))


async def test_a_stopped_turn_starts_nothing_but_the_saving_of_its_work(runner, turn):
    await runner.stop(turn)
    with pytest.raises(TurnStopped):
        await runner.start(turn, "step", shell(runner, "true"))
    await begin(runner, turn, "mkfifo gate; echo saving; cat gate", despite_stop=True)
    await runner.stop(turn)
    await printed(runner, "echo saved > gate")
    assert await follow(runner, turn) == ("saving\nsaved\n", Exit(0))


async def test_jobs_that_share_a_lock_take_turns(runner, turn):
    second, dropped = uuid4(), uuid4()
    await begin(runner, turn, "mkfifo gate; echo held; cat gate >> order", lock="git")
    await runner.start(dropped, "step", shell(runner, "echo dropped >> order", lock="git"))
    await runner.start(second, "step", shell(runner, "echo second >> order", lock="git"))
    await runner.stop(dropped)
    assert await follow(runner, dropped) == ("", Exit(143, stopped=True))
    await printed(runner, "echo first > gate", lock="another")
    await follow(runner, second)
    assert await printed(runner, "cat order") == "first\nsecond"


async def test_removal_is_final_and_takes_only_the_turns_own(runner, turn):
    script = """
        mkdir -p kept/inner work/locked; touch work/locked/file; chmod 0 work/locked
        ln -s ../kept work/link; ln -s kept link; ln -s kept through
    """
    await begin(runner, turn, script + unruly(turn) + f"rm {turn}; sleep 60", despite_stop=True)
    await printed(runner, f"while [ -e {turn} ]; do sleep 0.005; done")
    waiting = asyncio.create_task(runner.read(turn, "step", 100))
    await runner.remove(
        turn, [f"{runner.root}/{name}" for name in ("work", "link", "through/inner", "absent")]
    )
    assert await waiting is None
    assert not processes_of(turn)
    with pytest.raises(TurnStopped):
        await runner.start(turn, "save", shell(runner, "true", despite_stop=True))
    await runner.remove(turn, [f"{runner.root}/kept"])
    await printed(runner, "while ls -a | grep -q removed; do sleep 0.01; done")
    assert (await printed(runner, "find . | sort")).split() == [".", "./kept", "./kept/inner", "./through"]


async def test_files_go_in_and_out(runner):
    path = f"{runner.root}/a/b"
    for data in os.urandom(2_500_000), bytes(1 << 20), b"":
        await runner.write_file(path, data)
        assert await runner.read_file(path, len(data)) == data
    await printed(runner, "mkfifo fifo; echo four > file; ln -s file link")
    for name in "a", "absent", "file/below", "fifo", "link":
        assert await runner.read_file(f"{runner.root}/{name}", 100) is None
    with pytest.raises(TooLarge):
        await runner.read_file(f"{runner.root}/file", 4)
    for outside in f"{runner.root}/../escaped", runner.root, "relative":
        with pytest.raises(Invalid):
            await runner.write_file(outside, b"")
        with pytest.raises(Invalid):
            await runner.remove(uuid4(), [outside])


async def test_a_careless_kill_spares_the_runner(runner):
    assert (await run(runner, "kill -9 0"))[1] == Exit(137)
    names = """
        runner=$(cut -d" " -f4 /proc/$PPID/stat)
        kill $PPID $runner; cat /proc/$PPID/comm /proc/$runner/comm
    """
    assert (await printed(runner, names)).split() == ["optio-job", "optio-runner"]


async def test_the_relay_holds_a_connection_until_a_worker_listens(runner, settings, turn):
    async def shout(reader, writer):
        writer.write((await reader.read()).upper())
        writer.close()

    script = f"""
import socket
connection = socket.create_connection(("127.0.0.1", {runner.gateway_url.rpartition(":")[2]}))
connection.sendall(b"hello")
connection.shutdown(socket.SHUT_WR)
print("sent", flush=True)
print(connection.makefile().read())
"""
    await begin(runner, turn, "", argv=["python3", "-ISc", script])
    async with serving(shout, gateway_listener(settings)):
        assert await follow(runner, turn) == ("sent\nHELLO\n", Exit(0))


async def test_workers_share_one_sandbox_and_may_drop_their_connections(sandboxes, sandbox, settings, turn):
    other = sandboxes_for(settings)
    await asyncio.gather(sandboxes.create(sandbox), other.create(sandbox), sandboxes.create(sandbox))
    first = await other.connect(sandbox)
    assert first is await other.connect(sandbox)
    await begin(first, turn, "mkfifo gate; echo a; cat gate")
    waiting = asyncio.create_task(first.read(turn, "step", 2))
    await other.close()
    with pytest.raises(RunnerUnreachable):
        await waiting
    await printed(await sandboxes.connect(sandbox), "echo b > gate")
    again = await other.connect(sandbox)
    assert await follow(again, turn) == ("a\nb\n", Exit(0))
    assert again.gateway_url == first.gateway_url
    await other.close()


async def test_a_sandbox_outlives_its_maker_and_inherits_nothing(sandboxes, sandbox, settings):
    script = """
import asyncio, os, signal, sys, uuid
from optio.settings import Settings
from tests.sandboxes.support import sandboxes_for
os.dup2(1, 77)
asyncio.run(sandboxes_for(Settings()).create(uuid.UUID(sys.argv[1])))
os.killpg(0, signal.SIGKILL)
"""
    names = "runtime", "data_dir", "cache_dir", "gateway_url", "namespace", "agent_image"
    env = {f"OPTIO_{name.upper()}": str(getattr(settings, name) or "") for name in names}
    env["KUBECONFIG"] = os.environ.get("KUBECONFIG", "")
    maker = await asyncio.create_subprocess_exec(
        *(sys.executable, "-c", script, str(sandbox)),
        env=env | {"SECRET": "made-up", "PYTHONPATH": os.pathsep.join(sys.path)},
        stdout=asyncio.subprocess.PIPE,
        start_new_session=True,
    )
    await maker.communicate()  # ends only if the sandbox holds no copy of the pipe
    assert maker.returncode == -signal.SIGKILL
    runner = await sandboxes.connect(sandbox)
    assert "made-up" not in await printed(runner, "env")
    assert (await printed(runner, "ls /proc/$$/fd")).split() == ["0", "1", "2"]
    assert set(
        await printed(runner, "grep -E 'SigIgn|SigBlk' /proc/self/status | cut -f2 | cut -c10-")
    ) == set("0\n")


async def test_a_sandbox_dies_with_its_runner_and_stays_dead(sandboxes, sandbox, runner, turn):
    await begin(runner, turn, unruly(turn) + "sleep 60")
    ancestors = processes_of(turn)[0].parents()
    next(process for process in ancestors if process.name() == "optio-runner").kill()
    with pytest.raises(RunnerUnreachable):
        await runner.read(turn, "step", 100)
    with pytest.raises(SandboxLost):
        await sandboxes.connect(sandbox)
    assert not processes_of(turn)
    with pytest.raises(SandboxLost):
        await sandboxes.create(sandbox)
    assert await sandboxes.existing() == {sandbox}


async def test_destroying_leaves_no_trace(sandboxes, sandbox, runner, settings, turn):
    await begin(runner, turn, "mkdir -p a/b; chmod 0 a;" + unruly(turn) + "sleep 60")
    await asyncio.gather(sandboxes.destroy(sandbox), sandboxes_for(settings).destroy(sandbox))
    assert not processes_of(turn)
    assert not processes_of(sandbox)
    assert await sandboxes.existing() == set()
    await sandboxes.destroy(sandbox)
    with pytest.raises(SandboxLost):
        await sandboxes.connect(sandbox)

"""What only pods promise."""

import asyncio
from uuid import uuid4

import pytest

from optio.agent_types import AGENT_TYPES
from optio.domain.errors import CannotStart, Curable, Incurable
from optio.domain.sandboxes import SandboxSpec
from optio.programs import Programs
from optio.sandboxes import open_sandboxes
from optio.sandboxes.base import Exit, RunnerUnreachable, SandboxLost
from tests.sandboxes.support import begin, follow, printed, processes_of, run
from tests.support import cluster
from tests.support.waiting import until


def pods(namespace):
    return cluster.admin().list_namespaced_pod(namespace).items


async def test_a_pod_is_as_asked_and_holds_no_token(sandboxes, sandbox, settings, namespace):
    settings.agent_node_selector = {"kubernetes.io/os": "linux"}
    settings.agent_tolerations = [{"key": "agents", "operator": "Exists"}]
    await sandboxes.check()
    await sandboxes.create(sandbox, SandboxSpec(image=cluster.STANDIN, cpu_request="10m", memory_limit="1Gi"))
    [pod] = pods(namespace)
    assert pod.spec.containers[0].resources.requests == {"cpu": "10m", "memory": "1Gi"}
    assert (pod.spec.node_selector, pod.spec.tolerations[0].key) == (settings.agent_node_selector, "agents")
    runner = await sandboxes.connect(sandbox)
    assert runner.proxy_url is None
    assert await printed(runner, "id -u; ls /run; env | grep -E 'OPTIO|KUBE' || true") == "1000\nlock\noptio"
    assert await sandboxes.locate(sandbox, AGENT_TYPES["claude-code"].program) == "/usr/local/bin/claude"


async def test_restricted_pods_find_the_gateway_without_dns(sandboxes, settings, namespace):
    settings.gateway_url = "http://localhost:4001"
    for _ in range(2):
        await sandboxes.create(uuid4(), SandboxSpec(network_policy="restricted"))
    for pod in pods(namespace):
        assert ("127.0.0.1", ["localhost"]) in [
            (alias.ip, alias.hostnames) for alias in pod.spec.host_aliases
        ]


async def test_another_install_sees_none_of_ours(runner, settings):
    other = open_sandboxes(settings, Programs(settings), uuid4())
    assert await other.existing() == set()
    await other.close()


async def test_an_agent_cannot_give_the_runner_orders(runner):
    script = (
        "import socket; s = socket.socket(socket.AF_UNIX); s.connect('\\0optio-runner'); print(s.recv(9))"
    )
    assert await printed(runner, "", argv=["python3", "-c", script]) == "b''"


@pytest.mark.parametrize("agent", ["claude-code", "gemini"])
async def test_a_cli_that_the_image_lacks_is_copied_in(sandboxes, sandbox, runner, agent):
    program = AGENT_TYPES[agent].program
    [path] = set(await asyncio.gather(*(sandboxes.locate(sandbox, program) for _ in range(2))))
    version = await printed(runner, f"'{path}' --version", env={"HOME": "/tmp"})
    assert program.packages["linux-x64"].version in version


@pytest.mark.parametrize(
    ("image", "policy", "cause"),
    [
        ("localhost/absent:1", "Never", "cannot be pulled"),
        ("localhost/absent:1", "IfNotPresent", "cannot be pulled"),
        ("localhost/Bad::name", "Never", "cannot be pulled"),
        (cluster.NO_GIT, "Never", "lacks git"),
        (cluster.NO_PYTHON, "Never", "lacks python3"),
    ],
)
async def test_an_unusable_image_is_named(sandboxes, sandbox, settings, namespace, image, policy, cause):
    settings.image_pull_policy = policy
    with pytest.raises(Incurable, match=f"{image} cannot be used: it {cause}"):
        await sandboxes.create(sandbox, SandboxSpec(image=image))
    assert not pods(namespace)


async def test_a_pod_that_fits_no_node_is_given_up(sandboxes, sandbox, settings, namespace):
    settings.pod_schedule_timeout_ms = 2000
    with pytest.raises(Curable, match=r"could not be scheduled: .*Insufficient cpu"):
        await sandboxes.create(sandbox, SandboxSpec(cpu_request="5000"))
    assert not pods(namespace)


async def test_a_full_quota_refuses_only_new_pods(sandboxes, sandbox, namespace):
    quota = {"metadata": {"name": "one"}, "spec": {"hard": {"pods": "1"}}}
    cluster.admin().create_namespaced_resource_quota(namespace, quota)
    until(lambda: cluster.admin().read_namespaced_resource_quota("one", namespace).status.used)
    for _ in range(2):
        await sandboxes.create(sandbox)
    await sandboxes.check()
    with pytest.raises(Incurable, match=f"{cluster.AGENT}.*exceeded quota"):
        await sandboxes.create(uuid4())


async def test_an_account_without_the_role_is_told_what_it_lacks(settings, sandbox, namespace, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", cluster.kubeconfig_of(namespace, "default"))
    sandboxes = open_sandboxes(settings, Programs(settings), uuid4())
    with pytest.raises(CannotStart, match="may not create pods, delete pods"):
        await sandboxes.check()
    with pytest.raises(Incurable, match='cannot create resource "pods"'):
        await sandboxes.create(sandbox)
    await sandboxes.close()


async def test_an_eviction_is_named_even_once_the_pod_is_gone(sandboxes, sandbox, runner, namespace):
    [pod] = pods(namespace)
    eviction = {"metadata": {"name": pod.metadata.name}}
    cluster.admin().create_namespaced_pod_eviction(pod.metadata.name, namespace, eviction)
    await asyncio.to_thread(until, lambda: not pods(namespace))
    with pytest.raises(SandboxLost, match="was evicted"):
        await sandboxes.connect(sandbox)


async def test_running_out_of_memory_is_named(sandboxes, sandbox, turn):
    await sandboxes.create(sandbox, SandboxSpec(memory_limit="128Mi"))
    runner = await sandboxes.connect(sandbox)
    _, ending = await run(runner, "", argv=["python3", "-c", "b'x' * (1 << 30)"])
    assert ending == Exit(137, out_of_memory=True)
    with pytest.raises(RunnerUnreachable):  # the runner holds the input of a job, so now it is the one killed
        await run(runner, "true", stdin="x" * (200 << 20))
    with pytest.raises(SandboxLost, match="out of memory"):
        await sandboxes.connect(sandbox)


async def test_a_broken_stream_loses_nothing(sandboxes, sandbox, runner, turn):
    await begin(runner, turn, f"mkfifo gate; echo {turn}; cat gate; true")
    with pytest.raises(RunnerUnreachable):
        await run(runner, "pkill optio-bridge; sleep 60")
    assert processes_of(turn)
    again = await sandboxes.connect(sandbox)
    await printed(again, "echo b > gate")
    assert await follow(again, turn) == (f"{turn}\nb\n", Exit(0))

"""Whole tasks, through `optio up`, in real pods."""

import signal
from urllib.parse import urlsplit
from uuid import uuid4

import pytest
from kubernetes import client

from optio.domain.sandboxes import DEFAULT_SPEC, pod_name
from optio.sandboxes.kubernetes.manifest import INSTALL_LABEL, manifest
from optio.settings import Settings
from tests import test_containment
from tests.gateway import test_network_policy
from tests.support import cluster
from tests.support.server import running
from tests.support.waiting import until

WHERE = "echo in $(uname -n)"


@pytest.fixture(scope="module")
def namespace():
    with cluster.fresh_namespace() as name:
        yield name


@pytest.fixture(scope="module")
def server(tmp_path_factory, model, namespace):
    settings = {
        "KUBECONFIG": cluster.workers_kubeconfig(),
        "OPTIO_RUNTIME": "kubernetes",
        "OPTIO_NAMESPACE": namespace,
        "OPTIO_GATEWAY_URL": cluster.gateway_url(),
        "OPTIO_AGENT_IMAGE": cluster.AGENT,
        "OPTIO_IMAGE_PULL_POLICY": "Never",
        "OPTIO_REPO_POD_IDLE_MS": "3000",
        "OPTIO_WORKFLOW_POD_IDLE_MS": "3000",
        "OPTIO_HEALTH_CHECK_INTERVAL": "1000",
    }
    with running(tmp_path_factory.mktemp("optio"), **model.settings | settings) as server:
        yield server


def pods(namespace):
    return {pod.metadata.name: pod for pod in cluster.admin().list_namespaced_pod(namespace).items}


def pod_of(optio, task_id):
    """For a command that runs `WHERE`."""
    return optio.wait_for_log(task_id, "in optio-").removeprefix("in ")


def test_a_restricted_pod_has_a_policy_and_the_proxy(optio, github, server, namespace):
    """The cluster accepts the policy, but does not enforce it."""
    repo = optio.add_repo(github, networkPolicy="restricted", allowedHosts=["localhost"])
    task_id = optio.submit(
        repo, f"{WHERE}; {test_network_policy.asking(server)}; git fetch && echo fetched; sleep 60"
    )
    optio.wait_for_log(task_id, "fetched")
    assert test_network_policy.verdicts(optio, task_id) == ["listed", "unlisted"]

    policies = client.NetworkingV1Api(cluster.admin().api_client).list_namespaced_network_policy(namespace)
    [policy] = [each for each in policies.items if each.metadata.name.startswith("optio-")]
    selected = policy.spec.pod_selector.match_labels.items()
    fenced = [name for name, pod in pods(namespace).items() if selected <= pod.metadata.labels.items()]
    assert fenced == [pod_of(optio, task_id)]
    gateway, rule = urlsplit(server.env["OPTIO_GATEWAY_URL"]), policy.spec.egress[0]
    assert (rule.to[0].ip_block.cidr, rule.ports[0].port) == (f"{gateway.hostname}/32", gateway.port)


def test_claude_code_takes_a_task_to_a_merge_with_a_second_beside_it(optio, gitea):
    repo = optio.add_repo(gitea, autoMerge=True, setupCommands="export GREETING=hello")

    def submit(own, other):  # each waits for the other, in their one pod
        work = f"touch /tmp/{own}; until [ -e /tmp/{other} ]; do sleep 0.05; done; echo $GREETING > {own}"
        return optio.submit(repo, prompt=f"RUN: {work}\nSAY: Done.", model="claude-sonnet-4-6")

    tasks = [optio.wait_for(task_id, "pr_opened", timeout=120) for task_id in (submit(*"ab"), submit(*"ba"))]
    assert [repo.read(name, tasks[0]["branch"]) for name in "ab"] == ["hello\n", None]
    for task in tasks:
        repo.set_check(repo.head(task["branch"]), "tests", "success")
        assert optio.wait_for(task["id"], "completed")["prState"] == "merged"
        assert float(task["costUsd"]) > 0
    assert [repo.read(name) for name in "ab"] == ["hello\n"] * 2


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_the_same_process_carries_on_through_a_redeploy(optio, server, github, how):
    repo = optio.add_repo(github)
    count = "i=0; until git fetch -q origin go 2>/dev/null; do i=$((i+1)); echo $$ $i; sleep 0.05; done"
    task_id = optio.submit(repo, f"{count}; echo $$ $i > last")
    until(lambda: len(optio.logs(task_id)) > 2)
    server.stop(how)
    server.start()
    seen = len(optio.logs(task_id))
    until(lambda: len(optio.logs(task_id)) > seen + 2)
    repo.commit("go", {"go": ""})
    pid, last = repo.read("last", optio.wait_for(task_id, "pr_opened")["branch"]).split()
    assert optio.logs(task_id) == [f"{pid} {number + 1}" for number in range(int(last))]


def test_cancel_ends_every_process_and_nothing_succeeds_afterwards(optio, github, model):
    test_containment.test_cancel_ends_every_process_and_nothing_succeeds_afterwards(optio, github, model)


def test_a_repo_task_whose_pod_is_deleted_runs_again_and_frees_its_slot(optio, github, namespace):
    repo = optio.add_repo(github, maxConcurrentTasks=1)
    first = optio.submit(
        repo, f"git fetch -q origin go 2>/dev/null && touch a; {WHERE}; [ -e a ] || sleep 600"
    )
    pod, second = pod_of(optio, first), optio.submit(repo, "touch b")
    repo.commit("go", {"go": ""})
    assert optio.task(second)["state"] == "queued"
    cluster.admin().delete_namespaced_pod(pod, namespace)
    for task_id in first, second:
        optio.wait_for(task_id, "pr_opened")
    assert len(set(optio.logs(first))) == 2


def test_a_standalone_run_whose_pod_is_deleted_waits_for_a_person_and_frees_its_slot(optio, namespace):
    definition = optio.define(f'{WHERE}; grep -q quick "$OPTIO_PARAMS_FILE" || sleep 600', maxConcurrent=1)
    first = optio.run(definition)
    pod, second = pod_of(optio, first), optio.run(definition, quick=True)
    cluster.admin().delete_namespaced_pod(pod, namespace)
    optio.wait_for(first, "needs_attention")
    optio.wait_for(second, "completed")
    assert optio.logs(first) == [f"in {pod}"]
    assert optio.task(first)["podName"] == optio.task(first)["containerId"] == pod


def test_a_missing_image_is_named_and_leaves_no_pod_and_a_new_one_applies_at_once(optio, github, namespace):
    image, made = "localhost/no-such-image:1", set()
    repo = optio.add_repo(github, image=image)
    task_id = optio.submit(repo, "true")

    def of_the_image():
        return {name for name, pod in pods(namespace).items() if pod.spec.containers[0].image == image}

    until(lambda: made.update(of_the_image()) or optio.task(task_id)["state"] == "failed")
    assert image in optio.task(task_id)["errorMessage"]
    assert (len(made) <= 1, of_the_image()) == (True, set())

    optio.patch(f"/api/repos/{repo.id}", {"image": cluster.STANDIN})
    optio.wait_for(optio.submit(repo, "cp /usr/local/bin/claude ."), "pr_opened")


def test_pods_are_added_up_to_the_limit_and_removed_when_idle(optio, github, namespace):
    repo = optio.add_repo(github, maxPodInstances=2, maxAgentsPerPod=1, maxConcurrentTasks=5)
    *working, waiting = tasks = [optio.submit(repo, f"{WHERE}; sleep 600") for _ in range(3)]
    used = {pod_of(optio, task_id) for task_id in working}
    assert (len(used), optio.task(waiting)["state"]) == (2, "queued")
    assert used <= pods(namespace).keys()
    for task_id in reversed(tasks):
        optio.post(f"/api/tasks/{task_id}/cancel")
    until(lambda: not used & pods(namespace).keys())


def test_an_unknown_pod_is_removed_only_if_it_is_of_this_install(server, namespace):
    install = next(iter(until(lambda: pods(namespace)).values())).metadata.labels[INSTALL_LABEL]
    settings = Settings(gateway_url=server.env["OPTIO_GATEWAY_URL"], agent_image=cluster.AGENT)
    theirs, ours = uuid4(), uuid4()
    for sandbox, owner in (theirs, uuid4()), (ours, install):
        cluster.admin().create_namespaced_pod(namespace, manifest(sandbox, DEFAULT_SPEC, owner, settings))
    until(lambda: pod_name(ours) not in pods(namespace))
    assert not pods(namespace)[pod_name(theirs)].metadata.deletion_timestamp


def test_a_toolchain_is_copied_into_a_pod_that_has_no_network(optio):
    command = "python -c 'import ssl, sys; print(sys.version_info[:2])'; pip -V; test ! -w $(which pip)"
    run = optio.wait_for(optio.run(optio.define(command, imagePreset="python")), "completed", timeout=170)
    waiting, version, pip = optio.logs(run["id"])
    assert (waiting, version) == ("Waiting for a download: pip, python=3.13, uv", "(3, 13)")
    assert " from /run/optio/" in pip

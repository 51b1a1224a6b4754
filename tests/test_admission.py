"""Limits and priorities."""

import pytest

from tests.support.server import running
from tests.support.waiting import until

BLOCK = "echo working; sleep 600"


@pytest.fixture(scope="module")
def server(tmp_path_factory, model):
    with running(
        tmp_path_factory.mktemp("small"),
        OPTIO_MAX_CONCURRENT="3",
        OPTIO_STALL_LIMIT_MS="1000",
        **model.settings,
    ) as server:
        yield server


def states(optio, ids):
    return [optio.task(task_id)["state"] for task_id in ids]


def test_a_full_repo_holds_only_its_own_tasks_and_the_global_limit_holds_all(optio, github):
    busy, quiet = optio.add_repo(github), optio.add_repo(github)
    ids = [optio.submit(repo, BLOCK) for repo in (busy, busy, busy, quiet, quiet)]
    until(lambda: states(optio, ids) == ["running", "running", "queued", "running", "queued"])
    assert "repo's limit of 2" in optio.get(f"/api/tasks/{ids[2]}")["pendingReason"]
    assert "global limit of 3" in optio.get(f"/api/tasks/{ids[4]}")["pendingReason"]
    assert optio.get(f"/api/tasks/{ids[0]}")["stallInfo"]["isStalled"] is False
    assert optio.get("/api/tasks/stats")["stats"].items() >= {"total": 5, "queued": 2, "running": 3}.items()

    optio.post(f"/api/tasks/{ids[3]}/cancel")
    until(lambda: states(optio, ids) == ["running", "running", "queued", "cancelled", "running"])
    assert optio.post("/api/tasks/bulk/cancel-active") == {"cancelled": 4, "total": 4}
    assert set(states(optio, ids)) == {"cancelled"}


def test_tasks_start_by_priority_and_then_by_arrival(optio, github):
    repo = optio.add_repo(github, maxConcurrentTasks=1)
    blocker = optio.submit(repo, BLOCK)
    optio.wait_for(blocker, "running")
    late, first, second, moved = (optio.submit(repo, "true", priority=rank) for rank in (200, 50, 50, 900))
    assert optio.post("/api/tasks/reorder", {"taskIds": [moved]}) == {"ok": True, "reordered": 1}

    optio.post(f"/api/tasks/{blocker}/cancel")
    started = sorted([late, first, second, moved], key=lambda task_id: optio.settled(task_id)["startedAt"])
    assert started == [moved, first, second, late]


def test_raising_a_limit_admits_at_once_into_a_second_sandbox(optio, github):
    repo = optio.add_repo(github, maxAgentsPerPod=1)
    first, second = optio.submit(repo, BLOCK), optio.submit(repo, BLOCK)
    until(lambda: states(optio, [first, second]) == ["running", "queued"])
    optio.patch(f"/api/repos/{repo.id}", {"maxPodInstances": 2})
    assert optio.wait_for(second, "running", timeout=20)["containerId"] != optio.task(first)["containerId"]


def test_a_silent_agent_is_stopped_at_the_limit_and_gives_up_its_slot(optio):
    job = optio.define(BLOCK, stallThresholdMs=300, maxConcurrent=1)
    for run_id in (optio.run(job), optio.run(job)):
        assert "silence" in optio.wait_for(run_id, "failed")["errorMessage"]

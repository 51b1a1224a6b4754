"""Triggers, and schedules at work."""

import asyncio
import time
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import psycopg
import pytest
from temporalio.client import Client

from tests.support.server import running
from tests.support.waiting import until

EVERY_SECOND = "* * * * * *"


def schedule(optio, task, cron=EVERY_SECOND, mapping=None, **config):
    """Returns the trigger's address."""
    body = {"type": "schedule", "config": {"cronExpression": cron, **config}, "paramMapping": mapping}
    return f"/api/tasks/{task}/triggers/" + optio.post(f"/api/tasks/{task}/triggers", body)["trigger"]["id"]


def ticks(optio, trigger, outcome=None):
    """Oldest first."""
    found = reversed(optio.get(f"{trigger}/deliveries")["deliveries"])
    return [tick for tick in found if outcome in (None, tick["outcome"])]


def next_tick(optio, trigger, outcome, after=None):
    def arrived():
        return [tick for tick in ticks(optio, trigger, outcome) if not after or tick["id"] > after["id"]]

    return until(arrived, f"a tick that was {outcome}", timeout=20)[0]


def in_temporal(server, work):
    async def run():
        port = (server.data / "temporal" / "port").read_text().strip()
        return await work(await Client.connect(f"127.0.0.1:{port}"))

    return asyncio.run(run())


def alarm(server, trigger):
    """The trigger's schedule in Temporal, if it has one."""

    async def find(client):
        found = [one async for one in await client.list_schedules() if one.id.endswith(trigger[-36:])]
        return found[0] if found else None

    return in_temporal(server, find)


def test_each_tick_runs_once_with_its_time_and_constants(optio):
    job = optio.define("cat", prompt="{{team}} {{scheduledAt}}")
    trigger = schedule(optio, job, mapping={"team": "core"}, overlap="allow")

    until(lambda: len(ticks(optio, trigger)) >= 2)
    optio.patch(trigger, {"enabled": False})
    fired, runs = ticks(optio, trigger), optio.get(f"/api/tasks/{job}/runs")["runs"]
    assert len({tick["scheduledAt"] for tick in fired}) == len(fired) == len(runs)
    run = optio.wait_for(fired[0]["runIds"][0], "completed")
    assert optio.logs(run["id"]) == [f"core {fired[0]['scheduledAt']}"]
    assert trigger.endswith(run["triggerId"])


def test_the_schedule_in_temporal_follows_its_row(optio, server):
    job = optio.define("true")
    trigger = schedule(optio, job, "0 9 29 2 *", timezone="europe/berlin")
    until(lambda: alarm(server, trigger))

    changed = optio.patch(trigger, {"config": {"cronExpression": "30 7 1 1 *", "timezone": "Asia/Tokyo"}})
    times = [datetime.fromisoformat(time) for time in changed["trigger"]["nextFireTimes"]]
    assert [f"{time.astimezone(ZoneInfo('Asia/Tokyo')):%m-%d %H:%M}" for time in times] == ["01-01 07:30"] * 5
    until(lambda: "Asia/Tokyo" in alarm(server, trigger).schedule.state.note)

    optio.patch(f"/api/tasks/{job}", {"enabled": False})
    assert optio.get(f"/api/jobs/{job}/triggers")["triggers"][0]["nextFireAt"] is None
    until(lambda: not alarm(server, trigger))
    optio.patch(f"/api/tasks/{job}", {"enabled": True})
    until(lambda: alarm(server, trigger))
    optio.delete(f"/api/tasks/{job}")
    until(lambda: not alarm(server, trigger))


def test_a_working_agent_skips_the_tick_and_a_stopped_one_does_not(optio):
    trigger = schedule(optio, optio.define("sleep 600"))
    [run_id] = next_tick(optio, trigger, "started")["runIds"]

    skipped = next_tick(optio, trigger, "skipped")
    assert run_id in skipped["reason"]
    optio.post(f"/api/tasks/{run_id}/cancel")
    next_tick(optio, trigger, "started", after=skipped)


def test_queue_holds_one_run_until_the_earlier_is_out_of_the_way(optio):
    job = optio.define("sleep 600")
    earlier, trigger = optio.run(job), schedule(optio, job, overlap="queue")
    held, skipped = next_tick(optio, trigger, "held"), next_tick(optio, trigger, "skipped")
    assert len(optio.get(f"/api/tasks/{job}/runs")["runs"]) == 1

    optio.post(f"/api/tasks/{earlier}/cancel")
    [run_id] = next_tick(optio, trigger, "started", after=skipped)["runIds"]
    assert optio.task(run_id)["params"]["scheduledAt"] == held["scheduledAt"]


def test_each_repo_of_a_blueprint_fares_on_its_own(optio, github):
    broken = optio.add_repo(github)
    stale = optio.add_repo(github, {"old": "1"}, command="rm old")
    fresh = optio.add_repo(github, command="true")
    fields = {"name": "tidy", "prompt": "Tidy", "agentType": "command"}
    fields |= {"repoUrls": [broken.url, stale.url, fresh.url]}
    trigger = schedule(optio, optio.post("/api/task-configs", fields)["taskConfig"]["id"])

    first = next_tick(optio, trigger, "started")
    assert [repo["outcome"] for repo in first["repos"]] == ["failed", "started", "started"]
    assert "command" in first["repos"][0]["reason"]
    pull = optio.wait_for(first["runIds"][0], "pr_opened")["prUrl"]
    optio.wait_for(first["runIds"][1], "needs_attention")

    later = next_tick(optio, trigger, "started", after=ticks(optio, trigger)[-1])
    assert [repo["outcome"] for repo in later["repos"]] == ["failed", "skipped", "started"]
    assert pull in later["repos"][1]["reason"]


@pytest.mark.slow
def test_after_an_outage_one_run_catches_up_and_temporal_is_put_right(tmp_path):
    """Six hours pass while Optio is stopped, because its records are moved back by that much."""
    hourly = f"{(datetime.now(UTC).minute + 30) % 60} * * * *"
    with running(tmp_path) as server:
        optio = server.client
        job = optio.define("true")
        latest = schedule(optio, job, hourly, overlap="allow")
        none = schedule(optio, job, hourly, overlap="allow", catchUp="none")
        unreadable, orphan = schedule(optio, job, hourly), schedule(optio, job, hourly)
        until(lambda: all(alarm(server, trigger) for trigger in (latest, none, unreadable, orphan)))
        lost = alarm(server, latest).id
        in_temporal(server, lambda client: client.get_schedule_handle(lost).delete())
        until(lambda: not alarm(server, latest))
        quick = schedule(optio, optio.define("true"), overlap="allow")
        next_tick(optio, quick, "started")

        with psycopg.connect(server.database_url) as db:
            db.execute("DELETE FROM triggers WHERE id = %s", [orphan[-36:]])
            db.execute("UPDATE triggers SET settings = '{}' WHERE id = %s", [unreadable[-36:]])
            db.execute(
                "UPDATE triggers SET active_since = active_since - %(gap)s, next_tick = next_tick - %(gap)s"
                " WHERE id != %(quick)s",
                {"gap": timedelta(hours=6), "quick": quick[-36:]},
            )
        server.stop()
        stopped = time.time()
        until(lambda: time.time() > stopped + 6, "six ticks to pass")
        restarted = time.time()
        server.start()

        caught_up = next_tick(optio, latest, "started")
        assert caught_up["isCatchUp"]
        assert datetime.now(UTC) - datetime.fromisoformat(caught_up["scheduledAt"]) < timedelta(hours=1)
        next_tick(optio, none, "missed")
        until(lambda: alarm(server, latest) and not alarm(server, orphan))
        assert [run["id"] for run in optio.get(f"/api/tasks/{job}/runs")["runs"]] == caught_up["runIds"]

        next_tick(optio, quick, "started", after=ticks(optio, quick)[-1])
        times = [datetime.fromisoformat(tick["scheduledAt"]).timestamp() for tick in ticks(optio, quick)]
        assert len(times) == len(set(times))
        assert not [at for at in times if stopped + 1 < at < restarted - 1]


@pytest.mark.parametrize(
    ("trigger", "named"),
    [
        ({"config": {"cronExpression": "61 * * * *"}}, "'61'"),
        ({"config": {"cronExpression": "0 0 30 2 *"}}, "never fires"),
        ({"config": {"cronExpression": "@daily", "timezone": "Mars/Base"}}, "Mars/Base"),
        ({"config": {"cronExpression": "@daily", "timeZone": "UTC"}}, "timeZone"),
        ({"config": {"cronExpression": "@daily"}, "paramMapping": {"days": "many"}}, "days"),
        ({"type": "webhook", "config": {"dedupeKey": "{{#if a}}"}}, "dedupeKey"),
        ({"type": "webhook", "paramMapping": {"who": "$.a[0]"}}, "who"),
        ({"type": "ticket", "config": {"source": "jira"}}, "source"),
        ({"type": "ticket", "config": {"source": "github", "repos": ["a/b"]}}, "optio repo add"),
    ],
)
def test_bad_input_is_named(optio, trigger, named):
    job = optio.define("true", paramsSchema={"properties": {"days": {"type": "integer"}}})
    assert named in optio.post(f"/api/tasks/{job}/triggers", {"type": "schedule"} | trigger, 400)["error"]


def test_triggers_are_listed_cloned_and_removed(optio):
    job = optio.define("true", paramsSchema={"additionalProperties": False})
    triggers = f"/api/jobs/{job}/triggers"
    manual = optio.post(triggers, {"type": "manual", "name": "button"}, 201)["trigger"]["id"]
    optio.post(triggers, {"type": "webhook", "name": "button"}, 409)
    optio.post(triggers, {"type": "webhook"})
    schedule(optio, job, "@yearly")
    assert optio.task(job)["triggerTypes"] == ["manual", "schedule", "webhook"]
    optio.get(f"/api/task-configs/{job}/triggers", 404)
    optio.patch(f"{triggers}/{manual}", {"type": "webhook"}, 400)

    clone = optio.post(f"/api/tasks/{job}/clone")["task"]["id"]
    copies = optio.get(f"/api/tasks/{clone}/triggers")["triggers"]
    assert [(copy["type"], copy["nextFireAt"]) for copy in copies] == [("schedule", None), ("manual", None)]
    optio.delete(f"/api/tasks/{clone}/triggers/{manual}", 404)

    run = optio.post(f"/api/jobs/{job}/runs", {"triggerId": manual})["run"]
    assert run["triggerId"] == manual
    optio.get(f"/api/tasks/{run['id']}/triggers", 405)
    optio.post(f"/api/tasks/{run['id']}/triggers", {}, 405)
    optio.delete(f"{triggers}/{manual}", 204)
    optio.post(f"/api/jobs/{job}/runs", {"triggerId": manual}, 400)


def test_only_an_admin_decides_what_fires_a_task_with_secrets(optio):
    optio.set_secret("DEPLOY_KEY", "made-up-value")
    member, job = optio.new_member("member"), optio.define("true", secrets=["DEPLOY_KEY"])
    trigger = schedule(optio, job, "@yearly")

    member.post(f"/api/tasks/{job}/triggers", {"type": "webhook"}, 403)
    member.patch(trigger, {"paramMapping": {"a": 1}}, 403)
    member.delete(trigger, 403)
    schedule(member, optio.define("true"), "@yearly")


def test_a_tick_makes_one_run_though_both_temporal_and_the_worker_fire_it(optio, server):
    job, before = optio.define("true"), server.count_rings()
    ticks = {"type": "schedule", "config": {"cronExpression": "* * * * * *", "overlap": "allow"}}
    trigger = optio.post(f"/api/tasks/{job}/triggers", ticks)["trigger"]["id"]
    until(lambda: server.count_rings() > before and len(optio.get(f"/api/tasks/{job}/runs")["runs"]) > 1)
    optio.patch(f"/api/tasks/{job}/triggers/{trigger}", {"enabled": False})
    times = [run["params"]["scheduledAt"] for run in optio.get(f"/api/tasks/{job}/runs")["runs"]]
    assert len(times) == len(set(times))

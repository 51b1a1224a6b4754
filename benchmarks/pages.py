"""The pages and `optio ls`, with 100,000 tasks stored and a log of 200,000 lines."""

import statistics
import subprocess
import time

import psycopg

from benchmarks.workloads import median_ms, timed
from tests.support.server import OPTIO, running
from tests.web import history
from tests.web.browsing import Visitor, chromium

TASKS, STANDALONE_RUNS, LINES = 100_000, 20_000, 200_000
REPOS = [f"https://git.invalid/acme/repo-{number}" for number in range(12)]

_NOTE_SIGHTINGS = """
    window.sightings = [];
    new MutationObserver(() => {
        const text = document.querySelector("#log > :last-child")?.textContent;
        if (text && text !== window.latest) {
            window.latest = text;
            requestAnimationFrame(() => sightings.push([text, Date.now(), performance.now()]));
        }
    }).observe(document, {childList: true, subtree: true});
"""
_SCROLL_UP = """async () => {
    const pane = document.querySelector("#conversation"), gaps = [];
    let before = await new Promise(requestAnimationFrame);
    while (gaps.length < 600) {
        pane.scrollTop -= 120;
        const now = await new Promise(requestAnimationFrame);
        gaps.push(now - before);
        before = now;
    }
    return gaps;
}"""


def pages(folder, settings):
    with running(folder, **settings) as server:
        client = server.client
        job = client.define("true")
        history.add_tasks(server, client, TASKS, repos=REPOS, days=365)
        history.add_tasks(server, client, STANDALONE_RUNS, definition=job, days=365)
        task = client.get(f"/api/tasks/{job}/runs")["runs"][0]["id"]
        history.add_log(server, task, LINES)
        with psycopg.connect(server.database_url, autocommit=True) as database:
            database.execute("VACUUM ANALYZE")  # as autovacuum would have, over that year
        return (
            _served(client, job, task)
            | _whole_log(client, task)
            | _listing(server)
            | _in_a_browser(client, task)
        )


def _served(client, job, task):
    paths = {
        "tasks": "/tasks",
        "filtered": f"/tasks?state=failed&repoUrl={REPOS[3]}&agentType=codex",
        "search": "/tasks?q=coupon",
        "search_in_vain": "/tasks?q=nowhere",
        "standalone": "/jobs",
        "definition": f"/jobs/{job}",
        "task": f"/tasks/{task}",
        "new": "/tasks/new",
        "costs": "/costs",
        "costs_90_days": "/costs?days=90",
        "settings": "/settings/repos",
    }

    def served(path):
        return median_ms([timed(lambda: client.http.get(path).raise_for_status()) for _ in range(15)])

    return {f"page_{name}_ms": served(path) for name, path in paths.items()}


def _whole_log(client, task):
    def read(path):
        return timed(lambda: client.http.get(f"/api/tasks/{task}/{path}").raise_for_status())

    paths = {"search_in_vain": "logs?search=nowhere", "export": "logs/export"}
    return {f"long_log_{name}_ms": median_ms([read(path) for _ in range(3)]) for name, path in paths.items()}


def _listing(server):
    def ls():
        subprocess.run([OPTIO, "ls"], env=server.env, capture_output=True, check=True)

    return {"ls_ms": median_ms([timed(ls) for _ in range(9)])}


def _in_a_browser(client, task):
    """A line counts as on screen at the first frame that holds it."""
    with chromium() as browser:
        page = Visitor(browser)(client, "/tasks")
        page.add_init_script(_NOTE_SIGHTINGS)
        openings = []
        for _ in range(5):
            page.goto(f"/tasks/{task}")
            page.locator(f'[data-seq="{LINES}"]').wait_for()
            openings.append(page.evaluate("new Promise(requestAnimationFrame).then(() => sightings[0][2])"))
        gaps = page.evaluate(_SCROLL_UP)
        run = client.run(client.define("sleep 2; for _ in $(seq 30); do date +%s%3N; sleep 0.2; done"))
        page.goto(f"/tasks/{run}")
        time.sleep(9)
        delays = [seen - int(text) for text, seen, _ in page.evaluate("sightings") if text.isdigit()]
    return {
        "long_log_opens_ms": round(statistics.median(openings)),
        "scroll_frame_p95_ms": round(statistics.quantiles(gaps, n=20)[-1], 1),
        "line_on_screen_ms": statistics.median(delays),
    }

"""An app in Chromium: how soon it is ready, and how soon a change of status reaches its `onChange`."""

import statistics
import time

from tests.apps.support import Company, manifest
from tests.support.server import running
from tests.web.browsing import Visitor, chromium

SOURCE = """<script>
const readyAt = kyoube.ready().then(Date.now);
let cancelledAt;
const watch = (id) => new Promise((watching) => {
    cancelledAt = new Promise((seen) => kyoube.tasks.watch(id, (task) => {
        task.status === "working" ? watching() : task.status === "cancelled" && seen(Date.now());
    }));
});
</script>"""


def app_pages(folder, settings):
    """The change is a cancel, timed from before its request is sent, so its own transaction counts too."""
    with running(folder, **settings) as server, chromium() as browser:
        company = Company(owner := server.client)
        company.agent()
        owner.post("/api/apps", {"manifest": manifest(), "source": SOURCE})
        owner.post("/api/apps/desk/publish", {"tasksConfirmed": True})
        page, openings, delays = Visitor(browser)(owner, "/apps"), [], []
        for _ in range(15):
            page.goto("/apps/desk")
            frame = page.wait_for_selector("iframe").content_frame()
            frame.wait_for_load_state()
            openings.append(frame.evaluate("readyAt") - page.evaluate("performance.timeOrigin"))
            task_id = company.start(company.person(), "chat")["id"]
            frame.evaluate("(id) => watch(id)", task_id)
            time.sleep(0.5)  # so that the agent's start does not compete with what is measured
            asked = time.time() * 1000
            owner.post(f"/api/apps/desk/tasks/{task_id}/cancel")
            delays.append(frame.evaluate("cancelledAt") - asked)
    return {
        "app_ready_ms": round(statistics.median(openings)),
        "status_to_on_change_ms": round(statistics.median(delays)),
    }

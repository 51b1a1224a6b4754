import pytest

from tests.apps.support import Company


@pytest.fixture
def company(optio):
    yield Company(optio)
    for task in optio.get("/api/tasks", type="run", limit=1000)["tasks"]:
        if task["state"] not in ("completed", "cancelled"):
            optio.http.post(f"/api/tasks/{task['id']}/cancel")

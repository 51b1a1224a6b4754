"""Every example in the manual is run here, or is listed with the reason why it cannot be."""

import json
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from optio.domain.reviews import read_opinion
from optio.settings import Settings
from tests.support.server import OPTIO, cleared_environment

ROOT = Path(__file__).parent.parent
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*/*.md")]
FENCED = re.compile(r"^ *```\w*\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
EXAMPLES = [
    (str(page.relative_to(ROOT)), text) for page in PAGES for text in FENCED.findall(page.read_text())
]
NOT_RUN = {
    ("README.md", "make demo"): "It runs these tests, and test_demo.py runs the demo.",
    ("docs/architecture.md", "launchers"): "It is a map, which import-linter holds.",
    ("docs/building.md", "uv venv"): "It needs a package registry.",
    ("docs/deploying.md", "pip install"): "It takes minutes, and test_install.py does the same.",
    ("docs/deploying.md", "docker compose"): "It needs Docker.",
    ("docs/deploying.md", "helm install"): "It needs a cluster, where cluster/test_chart.py does the same.",
    ("docs/deploying.md", "optio worker"): "It needs servers of the user's own. The crash test runs both.",
    ("docs/kubernetes.md", "OPTIO_RUNTIME"): "It needs a cluster, where cluster/test_tasks.py does the same.",
    ("docs/operating.md", "optio backup"): "It needs an install to itself, as test_operations.py has.",
    ("docs/sdk.md", "<script>"): "It needs a browser, so web/test_app_frame.py runs it.",
}
TAKEN = []


def example(page, words):
    """Called on import, so that an example counts as run whichever tests are selected."""
    (text,) = (text for where, text in EXAMPLES if where == page and words in text)
    TAKEN.append((page, text))
    return text


FIRST_RUN = example("README.md", "optio run")
CLI_RUN = example("docs/cli.md", "optio run")
REPO_TASK = example("docs/repo-tasks.md", "curl")
TASK_FILE = example("docs/definitions.md", "tasks:")
APPLYING = example("docs/definitions.md", "optio apply")
TRIGGER = example("docs/triggers.md", "curl")
MCP_SERVERS = example("docs/agents.md", "mcpServers")
PUBLISHING = example("docs/apps.md", "optio apps push")
MANIFEST = example("docs/apps.md", '"slug"')
APP_AGENT = example("docs/apps.md", "OPTIO_MCP_URL")
SUPPORT_DESK = example("examples/support-desk/README.md", "optio apps push")
VERDICT = example("docs/pull-requests.md", "verdict")
SIGN_ON = example("docs/teams.md", "OPTIO_OIDC_ISSUER")
NOTIFYING = example("docs/teams.md", "curl")
ROLE = example("docs/kubernetes.md", "kind: Role")


def pointed_at(optio, text):
    """With the test's server for every address, so that none in the manual is ever contacted."""
    text = re.sub(r"(http://)?(localhost|127\.0\.0\.1):4000|https://\w+\.example\.com", optio.url, text)
    assert set(re.findall(r"://([\w.-]+)", text)) <= {"127.0.0.1"}
    assert "owner/name" not in text
    return text


@pytest.fixture
def shell(optio, tmp_path):
    """Runs an example as an admin who answers yes, and returns what it printed."""
    if not shutil.which("curl"):
        pytest.skip("The examples need curl.")
    token = optio.new_member("admin").token
    env = cleared_environment(tmp_path, OPTIO_SERVER=optio.url, OPTIO_TOKEN=token)
    env["PATH"] = f"{OPTIO.parent}:{env['PATH']}"
    (tmp_path / ".curlrc").write_text("fail-with-body\nsilent\nshow-error\n")

    def run(text, cwd=tmp_path, **more):
        argv = ["bash", "-euc", pointed_at(optio, text)]
        ended = subprocess.run(argv, cwd=cwd, env=env | more, input="y\n", capture_output=True, text=True)
        assert ended.returncode == 0, ended.stdout + ended.stderr
        return ended.stdout

    return run


def test_no_example_is_left_out():
    excused = [
        (page, text) for page, text in EXAMPLES for at, words in NOT_RUN if at == page and words in text
    ]
    assert sorted(TAKEN + excused) == sorted(EXAMPLES)
    assert len(excused) == len(NOT_RUN)


def test_a_repo_task_ends_in_a_pull_request(optio, github, shell):
    repo = optio.add_repo(github, defaultAgentType="command", command="echo fixed >login")
    task = json.loads(shell(REPO_TASK.replace("owner/name", repo.url)))["task"]
    starting, running = FIRST_RUN.replace(".venv/bin/", "").splitlines()
    assert starting.partition("#")[0].split() == ["optio", "up"]  # which is what the fixture runs
    for line in {running.partition("#")[0].strip(), CLI_RUN.strip()}:
        assert "/pull/" in shell(line.replace("owner/name", repo.url)).splitlines()[-1]
    assert optio.wait_for(task["id"], "pr_opened")["prUrl"]


def test_a_task_file_is_applied_and_run(optio, model, shell, tmp_path):
    (tmp_path / "tasks.yaml").write_text(TASK_FILE)
    shell(APPLYING)
    assert "Write a haiku about Kubernetes." in model.log.read_text()


def test_a_task_gets_mcp_servers_and_a_schedule(optio, shell):
    equipment = json.loads(pointed_at(optio, MCP_SERVERS))
    task = optio.define(**equipment, enabled=False)
    assert optio.task(task)["mcpServers"].keys() == equipment["mcpServers"].keys()
    assert json.loads(shell(TRIGGER, TASK=task))["trigger"]["type"] == "schedule"


def test_an_app_is_published_and_its_task_is_done(optio, shell, tmp_path):
    shutil.copy(ROOT / "examples/support-desk/tickets.csv", tmp_path)
    (tmp_path / "my-app").mkdir()
    (tmp_path / "my-app/manifest.json").write_text(MANIFEST)
    (tmp_path / "my-app/index.html").write_text("<body>Tickets</body>")
    assert "support-desk" in shell(PUBLISHING).splitlines()[-1]

    (agent,) = optio.get("/api/agents")["agents"]
    optio.patch(f"/api/agents/{agent['id']}", {"agentType": "command", "command": APP_AGENT})
    row = optio.post("/api/apps/support-desk/data/query", {"table": "tickets"})["rows"][0]
    asked = {"template": "draft_reply", "rowId": row["id"], "inputs": {"tone": "friendly"}}
    optio.wait_for(optio.post("/api/apps/support-desk/tasks", asked)["id"], "completed")


def test_the_sample_app_is_published(optio, shell):
    optio.post("/api/agents", {"name": "Support Bot", "agentType": "claude-code", "level": "write"})
    assert "Published version 1" in shell(SUPPORT_DESK, cwd=ROOT / "examples/support-desk")


def test_an_outgoing_webhook_is_added(optio, shell):
    shell(NOTIFYING)
    assert "Team channel" in str(optio.get("/api/notifications"))


def test_the_verdict_is_read():
    assert [each.place for each in read_opinion(VERDICT, str).comments] == ["a.py:3"]


def test_the_sign_on_settings_are_taken(monkeypatch):
    for line in SIGN_ON.splitlines():
        monkeypatch.setenv(*shlex.split(line, comments=True)[0].split("=", 1))
    assert Settings().oidc_roles == {"@example.com": "viewer", "engineering": "member", "platform": "admin"}


def test_the_role_is_the_one_that_the_cluster_tests_run_with():
    chart = (ROOT / "deploy/chart/templates/sandboxes.yaml").read_text()
    in_chart = re.search(r"^rules:\n(  - .*\n)+", chart, re.MULTILINE)[0]
    assert YAML().load(ROLE)["rules"] == YAML().load(in_chart)["rules"]

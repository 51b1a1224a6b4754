"""Tasks as files, and the examples."""

from pathlib import Path

import pytest

from tests.support.server import Client

EXAMPLES = Path(__file__).parent.parent / "examples"
FILE = """\
repos:
  - repoUrl: git@github.com:Acme/API.git
    autoMerge: true
templates:
  - name: bump
    template: Bump {{what}}
tasks:
  - name: nightly
    repoUrl: acme/api
    template: bump
    triggers:
      - type: schedule
        config: {cronExpression: "0 3 * * *"}
  - name: greet
    prompt: |
      Say: hello
        to {{who}}
    description: 2027-01-02
    triggers:
      - type: webhook
"""


@pytest.fixture
def apply(cli, tmp_path):
    def run(text, *flags, code=0, encoding="utf-8"):
        (tmp_path / "tasks.yaml").write_bytes(text.encode(encoding))
        ended = cli("apply", "-f", tmp_path / "tasks.yaml", *flags, code=code)
        return ended.stderr if code else [line for line in ended.stdout.splitlines() if "URL" not in line]

    return run


def test_a_file_is_applied_once_changed_by_name_and_written_back(apply, cli, optio):
    created = ["+ repo https://github.com/acme/api", "+ template bump", "+ repo-blueprint nightly"]
    created += ["+ trigger nightly/schedule", "+ standalone greet", "+ trigger greet/webhook"]
    assert apply(FILE, "--dry-run") == created
    assert optio.get("/api/tasks", type="all")["tasks"] == []
    assert apply(FILE) == created

    cli("defs", "pause", "greet")
    assert apply(FILE.replace("\n", "\r\n"), encoding="utf-8-sig") == []
    assert apply(cli("export").stdout, encoding="utf-16") == []
    edited = FILE.replace("    autoMerge: true\n", "").replace("      - type: webhook\n", "")
    assert apply(edited) == [
        "~ repo https://github.com/acme/api",
        "    autoMerge: true -> null",
        "- trigger greet/webhook",
    ]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0 3 * * *", "0 25 * * *", "tasks.yaml:13: tasks[0].triggers[0].config.cronExpression: "),
        (
            "autoMerge",
            "automerge",
            "tasks.yaml:3: repos[0].automerge: There is no such field here. Did you mean",
        ),
        ("template: bump", "template: bumb", "tasks.yaml:10: tasks[0].template: "),
        ("{{who}}", "{{#if who}}", "tasks.yaml:15: tasks[1].prompt: Line 2"),
        ("Bump {{what}}", "{{what}}", "tasks.yaml:6: templates[0].template: A value that starts with"),
        ('{cronExpression: "0 3 * * *"}', "*/5", "tasks.yaml:13: This is not YAML"),
    ],
)
def test_an_error_names_the_file_line_and_field_and_changes_nothing(apply, optio, old, new, message):
    assert message in apply(FILE.replace(old, new), code=5)
    assert optio.get("/api/repos")["repos"] == []


def example(name, script):
    """The example as it is, with a script in place of the paid agent."""
    text = (EXAMPLES / f"{name}.yaml").read_text()
    return text.replace(f"name: {name}\n", f"name: {name}\n    agentType: command\n    command: {script}\n")


def test_the_dependency_bump_opens_a_pull_request_only_where_there_is_work(apply, cli, optio, github):
    stale, fresh = optio.add_repo(github, {"old": "1"}), optio.add_repo(github)
    text = example("nightly-dependency-bump", "grep newest; rm -f old")
    apply(text.replace("your-org/api", stale.url).replace("your-org/web", fresh.url))
    assert "newest patch releases" in cli("run", "nightly-dependency-bump", "-p", "level=patch").stdout
    assert ([pull.title for pull in stale.pulls()], fresh.pulls()) == (["Update dependencies (by hand)"], [])


def test_the_weekly_report_runs_with_its_defaults(apply, cli, optio):
    optio.set_secret("SENTRY_TOKEN", "made-up-token")
    apply(example("weekly-report", "head -1"))
    assert cli("run", "weekly-report").stdout.endswith("Write a report on the errors of the last 7 days.\n")


def test_an_alert_is_triaged_once(apply, optio):
    secret = apply(example("alert-triage", "head -1"))[-1].rpartition(" ")[2]
    alert = {"status": "firing", "groupKey": "g", "commonLabels": {"alertname": "DiskFull"}, "alerts": []}
    for status in ("firing", "firing", "resolved"):
        Client(optio.url, secret).post("/api/hooks/alertmanager", alert | {"status": status})
    [run] = optio.get("/api/tasks", type="run")["tasks"]
    assert optio.wait_for(run["id"], "completed")["resultSummary"].startswith("Triage the alert DiskFull for")

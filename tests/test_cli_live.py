"""The `optio` command against a real server."""

import json
import re

import httpx
import pytest

from optio.server.data_folder import announce
from optio.settings import Settings
from tests.apps.support import Company
from tests.support.server import ANTHROPIC_KEY, TOKEN
from tests.support.waiting import until

pytestmark = pytest.mark.slow


def test_the_printed_link_signs_in_and_a_task_links_to_temporals_ui(server, tmp_path, capsys):
    announce(Settings(data_dir=tmp_path, port=server.port, admin_token=TOKEN), was_token_given=False)
    [link] = re.findall(r"Sign in: (\S+/sign-in\S+)", capsys.readouterr().out)
    [temporal_ui] = re.findall(r"Temporal's UI: (\S+)", server.log.read_text())
    run = server.client.run(definition := server.client.define("true"))
    server.client.wait_for(run, "completed")
    with httpx.Client(trust_env=False, follow_redirects=True) as browser:
        browser.get(link)
        assert f"{temporal_ui}/namespaces/" in browser.get(f"{server.url}/tasks/{run}").text
    server.client.delete(f"/api/tasks/{definition}")


def test_one_command_takes_a_new_user_to_a_pull_request(cli, optio, github):
    repo, keys = github.create_repo(), {"GITHUB_TOKEN": github.token, "ANTHROPIC_API_KEY": ANTHROPIC_KEY}
    optio.delete("/api/secrets/ANTHROPIC_API_KEY")
    command = ["run", f"{repo.url}.git", "RUN: echo hi > hi.txt\nSAY: Said hi.", "--platform", "GitHub"]
    assert "GITHUB_TOKEN" in cli(*command, code=None).stderr

    lines = cli(*command, "--yes", **keys).stdout.splitlines()
    [task] = json.loads(cli("ls", "--json").stdout)
    assert "Said hi." in lines
    assert lines[-1] == task["prUrl"]
    assert repo.read("hi.txt", task["branch"]) == "hi\n"
    assert task["id"][:8] in cli("ls").stdout
    assert "Said hi." in cli("logs", task["id"][:8], "-f").stdout


def test_tasks_repos_and_secrets_are_managed_by_hand(cli, optio, github):
    repo = optio.add_repo(github)
    cli("secret", "set", "NPM_TOKEN", stdin="abcdef\r\n")
    servers = 'mcpServers={"notes": {"command": "true"}}'
    changed = cli("repo", "set", repo.url, "secrets=NPM_TOKEN", "max-concurrent-tasks=3", servers).stdout
    assert list(json.loads(changed)["mcpServers"]) == ["notes"]
    assert json.loads(cli("repo", "set", repo.url, "mcpServers=").stdout) == {"mcpServers": {}}
    assert "cannot be changed" in cli("repo", "set", repo.url, "gitPlatform=gitea", code=5).stderr
    task_id = cli("run", repo.url, "Wait", "--command", "echo ${#NPM_TOKEN}; sleep 600", "-d").stdout.strip()
    optio.wait_for_log(task_id, "6")

    assert "cancelled" in cli("cancel", task_id[:6]).stdout
    assert "cancelled" in cli("resume", task_id, code=7).stderr
    cli("secret", "rm", "NPM_TOKEN")
    cli("retry", task_id)
    optio.wait_for(task_id, "failed")
    assert "NPM_TOKEN is not set" in cli("show", task_id).stdout
    assert (
        "without changing anything"
        in cli("run", optio.add_repo(github).url, "x", "--command", "true", code=1).stderr
    )


def test_a_definition_is_run_paused_and_resumed_by_name(cli, optio):
    optio.define("cat", name="Greeter", prompt="Hello {{who}}")
    assert cli("run", "greeter", "-p", "who=a=b").stdout.splitlines()[-1] == "Hello a=b"
    cli("defs", "pause", "Greeter")
    assert "paused" in cli("defs", "ls").stdout
    assert "paused" in cli("run", "Greeter", code=5).stderr
    cli("defs", "resume", "Greeter")
    assert optio.get("/api/jobs")["workflows"][0]["enabled"]

    optio.delete("/api/secrets/ANTHROPIC_API_KEY")
    optio.define(name="poet", enabled=False)
    cli("run", "poet", "--yes", code=5, ANTHROPIC_API_KEY=ANTHROPIC_KEY)
    assert [secret["name"] for secret in optio.get("/api/secrets")["secrets"]] == ["ANTHROPIC_API_KEY"]


def test_the_doctor_says_how_to_fix_what_fails(cli, optio, github):
    repo = optio.add_repo(github)
    healthy = cli("doctor").stdout
    assert "ok    Sandbox (local): One starts, with git version" in healthy
    assert f"ok    {repo.url}" in healthy

    github.revoke(token := github.new_token())
    optio.set_secret("GITHUB_TOKEN", token, scope=repo.url)
    optio.define("true", name="report", secrets=["UNSET"])
    optio.define(name="bump", type="repo-blueprint", repoUrl=repo.url, agentType="codex")
    keyless = optio.add_repo(github, defaultAgentType="gemini")
    optio.set_secret("ANTHROPIC_API_KEY", ANTHROPIC_KEY, scope=repo.url)
    optio.set_secret("GITEA_TOKEN", "made-up")
    found = {each["subject"]: each for each in json.loads(cli("doctor", "--json", code=1).stdout)}
    assert {f"ANTHROPIC_API_KEY ({repo.url})", "GITEA_TOKEN"} < found.keys()
    assert {
        subject: re.findall(r"optio secret set (\w+)", each["detail"])
        for subject, each in found.items()
        if not each["ok"]
    } == {
        repo.url: ["GITHUB_TOKEN"],
        keyless.url: ["GEMINI_API_KEY"],
        "Task bump (repo-blueprint)": ["OPENAI_API_KEY"],
        "Task report (standalone)": ["UNSET"],
    }


def test_an_issue_is_assigned_inspected_and_merged(cli, optio, github):
    repo = optio.add_repo(github, defaultAgentType="command", command="seq 3; printf 'a\\r\\n' > new.txt")
    number = repo.open_issue("Add a file")
    assert "Add a file" in cli("issues").stdout
    task_id = cli("assign", repo.url, str(number)).stdout.strip()
    url = cli("wait", task_id[:6]).stdout.strip()
    assert [pull["url"] for pull in json.loads(cli("pulls", "--json").stdout)] == [url]
    assert "+++ b/new.txt" in cli("diff", task_id).stdout
    assert cli("logs", task_id, "--tail", "2").stdout == "2\n3\n"
    assert cli("logs", task_id, "--search", "2").stdout == "2\n"

    repo.set_check(head := repo.pulls()[0].head_sha, "tests", "failure")
    assert "failed" in cli("checks", task_id).stdout
    assert "have not passed: tests" in cli("merge", task_id, code=5).stderr
    repo.set_check(head, "tests", "success")
    cli("merge", task_id)
    optio.wait_for(task_id, "completed")
    cli("comment", task_id, "-", stdin="Well done")
    assert json.loads(cli("timeline", task_id, "--json").stdout)[-1]["content"] == "Well done"
    assert "Merged 1 pull requests (100%)" in cli("costs").stdout


def test_several_tasks_are_steered_at_once_and_ids_are_completed(cli, optio):
    done, busy = optio.run(optio.define("echo first")), optio.run(optio.define("sleep 600"))
    optio.wait_for(done, "completed")
    cli("cancel", busy, "00000000", code=6)
    assert optio.task(busy)["state"] != "cancelled"
    ended = cli("cancel", done, busy, code=7)
    assert (ended.stdout, done[:8] in ended.stderr) == (f"{busy[:8]} is cancelled.\n", True)
    cli("wait", busy, code=1)

    cli("redo", done, code=5)
    cli("redo", done, "--yes")
    assert json.loads(cli("logs", done, "-f", "--json").stdout)["content"] == "first"
    shell = {"_OPTIO_COMPLETE": "complete_bash", "COMP_WORDS": f"optio show {done[:5]}", "COMP_CWORD": "2"}
    assert cli(**shell).stdout.split() == [done[:8]]


def test_triggers_are_added_paused_and_removed_with_their_definition(cli, optio):
    job = optio.define("true")
    trigger, words = cli("trigger", "add", job[:6], "--cron", "@daily").stdout.split(": ")
    assert words == "At 00:00 every day (UTC)\n"
    cli("trigger", "pause", job, trigger)
    assert "paused" in cli("trigger", "ls", job).stdout
    cli("trigger", "rm", job, trigger)
    assert optio.get(f"/api/tasks/{job}/triggers")["triggers"] == []
    assert "Do it" in cli("defs", "show", job).stdout
    cli("defs", "rm", job, "--yes")
    optio.get(f"/api/tasks/{job}", status=404)


def test_an_app_task_is_answered_and_marked_done(cli, optio):
    company = Company(optio)
    company.agent("echo Drafted")
    company.publish()
    task = company.once(company.start(), "needs_review")
    cli("resume", task["id"][:8], "Shorter, please")
    until(lambda: len(optio.logs(task["id"])) == 2)
    company.once(task, "needs_review")
    cli("done", task["id"][:8])
    assert company.read(task)["status"] == "done"

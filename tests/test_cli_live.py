"""The `optio` command against a real server."""

import json

from tests.support.server import ANTHROPIC_KEY


def test_one_command_takes_a_new_user_to_a_pull_request(cli, optio, github):
    repo, keys = github.create_repo(), {"GITHUB_TOKEN": github.token, "ANTHROPIC_API_KEY": ANTHROPIC_KEY}
    optio.delete("/api/secrets/ANTHROPIC_API_KEY")
    command = ["run", f"{repo.url}.git", "RUN: echo hi > hi.txt\nSAY: Said hi.", "--platform", "github"]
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
    cli("repo", "set", repo.url, "secrets=NPM_TOKEN", "max-concurrent-tasks=3")
    task_id = cli("run", repo.url, "Wait", "--command", "echo ${#NPM_TOKEN}; sleep 600", "-d").stdout.strip()
    optio.wait_for_log(task_id, "6")

    assert "cancelled" in cli("cancel", task_id[:6]).stdout
    assert "cancelled" in cli("resume", task_id, code=1).stderr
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


def test_the_doctor_says_how_to_fix_what_fails(cli, optio, github):
    repo = optio.add_repo(github)
    healthy = cli("doctor").stdout
    assert "ok    Sandbox (local): One starts, with git version" in healthy
    assert f"ok    {repo.url}" in healthy

    github.revoke(token := github.new_token())
    optio.set_secret("GITHUB_TOKEN", token, scope=repo.url)
    optio.define("true", name="report", secrets=["UNSET"])
    failures = [line for line in cli("doctor", code=1).stdout.splitlines() if line.startswith("FAIL")]
    assert len(failures) == 2
    assert "optio secret set GITHUB_TOKEN" in failures[0]
    assert "optio secret set UNSET" in failures[1]

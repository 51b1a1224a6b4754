"""`networkPolicy`, as an agent meets it. It asks only for Optio's own port, which the proxy never opens."""

import pytest

ASK = """python3 -c '
import os, sys, urllib.error, urllib.request
os.environ["no_proxy"] = ""
for url in sys.argv[1:]:
    try:
        urllib.request.urlopen(url)
    except urllib.error.HTTPError as error:
        print("refused:", error.reason)
'"""


def asking(server):
    return f"{ASK} http://localhost:{server.port}/ http://127.0.0.1:{server.port}/"


def verdicts(optio, task_id):
    """A host that passes the list is then refused for being this machine."""
    reasons = {"the machine that Optio runs on": "listed", "not in this task's allowedHosts": "unlisted"}
    return [word for line in optio.logs(task_id) for reason, word in reasons.items() if reason in line]


def test_a_restricted_task_gets_only_its_hosts_and_a_sandbox_of_its_own(optio, server):
    job = optio.define(f"{asking(server)}; ls /tmp/used; touch /tmp/used")
    first = optio.wait_for(optio.run(job), "completed")["id"]
    assert verdicts(optio, first) == ["listed", "listed"]

    optio.patch(f"/api/tasks/{job}", {"networkPolicy": "restricted", "allowedHosts": ["LocalHost"]})
    second, third = (optio.wait_for(optio.run(job), "completed")["id"] for _ in range(2))
    assert verdicts(optio, second) == ["listed", "unlisted"]
    assert ["/tmp/used" in optio.logs(run) for run in (second, third)] == [False, True]


def test_a_restricted_repo_task_still_has_git(optio, server, github):
    repo = optio.add_repo(github, networkPolicy="restricted")
    task = optio.wait_for(optio.submit(repo, f"{asking(server)}; touch new"), "pr_opened")
    assert verdicts(optio, task["id"]) == ["unlisted", "unlisted"]


@pytest.mark.parametrize(
    ("policy", "host", "advice"),
    [
        ("unrestricted", "pypi.org", "Set both or neither"),
        *(
            ("restricted", host, "name alone")
            for host in ("https://pypi.org/", "pypi.org:443", "*", "a.*.org")
        ),
    ],
)
def test_a_list_that_would_mislead_is_refused(optio, policy, host, advice):
    task = {"type": "standalone", "name": "n", "prompt": "p", "networkPolicy": policy, "allowedHosts": [host]}
    assert advice in str(optio.post("/api/tasks", task, status=400))

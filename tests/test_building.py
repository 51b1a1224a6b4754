"""Sandboxes that can build a repo: set-up, toolchains, submodules and LFS."""

import fcntl
import hashlib
import re
from uuid import uuid4

import pytest

from optio.domain.addresses import parse_repo
from optio.domain.building import Build, detect
from optio.domain.submodules import same_host_submodule
from optio.programs import Programs
from optio.settings import Settings
from tests.support.server import processes_with, running
from tests.support.waiting import until

pytestmark = pytest.mark.slow


def test_set_up_runs_before_the_agent_with_secrets_and_a_cache_that_is_kept(optio, github):
    optio.set_secret("NPM_TOKEN", "made-up-npm-token")
    script = (
        '\ufeff#!/bin/bash\r\ncd "$(dirname "$0")/.."\r\necho "with $NPM_TOKEN"\r\nexport BRANCH=mine\r\n'
    )
    commands = 'mkdir -p "$PIP_CACHE_DIR"; echo x >> "$PIP_CACHE_DIR/n"\npython3 -m venv --without-pip v\n'
    repo = optio.add_repo(
        github,
        {".optio/setup.sh": script},
        secrets=["NPM_TOKEN"],
        setupCommands=commands + ". v/bin/activate",
    )
    agent = """
        echo $BRANCH $(cat "$PIP_CACHE_DIR/n"); which python | grep -o v/bin
        grep -q exit .optio/setup.sh || { echo exit 9 > .optio/setup.sh; exit 127; }
    """
    task = optio.wait_for(optio.submit(repo, agent), "failed")
    set_up = ["$ .optio/setup.sh", "with [redacted]", "$ setupCommands"]
    assert optio.logs(task["id"]) == [*set_up, "mine x", "v/bin"]

    optio.post(f"/api/tasks/{task['id']}/resume", {"prompt": "Again"})
    optio.wait_for(task["id"], "pr_opened")
    assert repo.read("v/pyvenv.cfg", task["branch"]) is None
    assert optio.logs(task["id"])[5:] == [*set_up, "mine x x", "v/bin"]


def test_what_set_up_leaves_is_not_the_agents_work_unless_it_changes_it(optio, github):
    commands = (
        "echo 2 > lock; rm gone; echo 1 > 'a [b]'; mkdir few many; touch few/x; cd many; touch $(seq 300)"
    )
    repo = optio.add_repo(github, {"lock": "1", "gone": "1"}, setupCommands=commands)
    idle = optio.submit(repo, "cat lock")
    busy = optio.submit(repo, "echo 3 > 'a [b]'; echo 4 > few/new")
    assert "without changing anything" in optio.wait_for(idle, "needs_attention")["errorMessage"]
    branch = optio.wait_for(busy, "pr_opened")["branch"]
    files = {"a [b]": "3\n", "few/new": "4\n", "lock": "1", "gone": "1", "few/x": None, "many/1": None}
    assert {path: repo.read(path, branch) for path in files} == files


def test_a_failure_names_its_command_and_a_change_applies_to_the_next_run(optio):
    definition = optio.define("cat made", setupCommands="echo one\nls /no/such\necho never")
    run = optio.wait_for(optio.run(definition), "failed")
    assert run["errorMessage"] == "Set-up failed: `ls /no/such` in setupCommands exited with code 2."
    assert optio.logs(run["id"])[:2] == ["$ setupCommands", "one"]
    assert len(optio.logs(run["id"])) == 3

    optio.patch(f"/api/tasks/{definition}", {"setupCommands": "echo it > made"})
    assert optio.wait_for(optio.run(definition), "completed")["resultSummary"] == "it"


def test_a_cancel_stops_set_up(optio, github):
    marker = uuid4().hex
    repo = optio.add_repo(github, setupCommands=f"sh -c 'echo begun; sleep 600; : {marker}'")
    task_id = optio.submit(repo, "echo agent")
    optio.wait_for_log(task_id, "begun")
    assert processes_with(marker)
    optio.post(f"/api/tasks/{task_id}/cancel")
    until(lambda: not processes_with(marker))
    assert optio.logs(task_id) == ["$ setupCommands", "begun"]


def test_a_download_is_announced_and_does_not_hold_a_cancelled_runs_slot(optio):
    package = f"git-lfs=0.{uuid4().int % 10**9}"  # there is none, so nothing is left in the cache
    digest = hashlib.sha256(package.encode()).hexdigest()[:12]
    definition = optio.define("true", extraPackages=package, maxConcurrent=1)
    lock = Programs(Settings()).conda_dir / f"{digest}.lock"
    with lock.open("w") as another_download:
        fcntl.flock(another_download, fcntl.LOCK_EX)
        first = optio.run(definition)
        optio.wait_for_log(first, f"Waiting for a download: {package}")
        lock.unlink()
        optio.patch(f"/api/tasks/{definition}", {"extraPackages": None})
        optio.post(f"/api/tasks/{first}/cancel")
        optio.wait_for(optio.run(definition), "completed")


def test_set_up_carries_on_through_a_restart(tmp_path):
    commands = "seq 3; until [ -e /tmp/go ]; do sleep 0.02; done; seq 4 6; export LAST=7"
    with running(tmp_path) as server:
        optio = server.client
        run_id = optio.run(optio.define("echo $LAST", setupCommands=commands))
        optio.wait_for_log(run_id, "3")
        server.stop()
        for folder in server.data.glob("sandboxes/*/tmp"):
            (folder / "go").touch()
        server.start()
        optio.wait_for(run_id, "completed")
        assert optio.logs(run_id) == ["$ setupCommands", *"1234567"]


def test_extra_packages_are_on_the_path_and_an_unknown_one_is_named(optio):
    known = optio.run(optio.define("bash -lc 'git-lfs version'", extraPackages="Git-LFS=3, "))
    unknown = optio.run(optio.define("true", extraPackages=["git-lfs=3", "gitt-lfs"]))
    assert optio.wait_for(known, "completed", timeout=170)["resultSummary"].startswith("git-lfs/3")
    assert "gitt-lfs" in optio.wait_for(unknown, "failed", timeout=170)["errorMessage"]
    refusal = optio.post("/api/repos", {"repoUrl": "a/b", "extraPackages": "other::jq"}, status=400)
    assert "other::jq" in str(refusal)


def test_the_preset_is_guessed_unless_it_is_given(optio, github):
    def preset(repo):
        return optio.get(f"/api/repos/{repo.id}")["repo"]["imagePreset"]

    assert preset(optio.add_repo(github, {"go.mod": ""})) == "go"
    repo = optio.add_repo(github, {"package.json": "{}", "pnpm-lock.yaml": ""}, imagePreset="Base")
    assert preset(repo) == "base"
    detected = optio.post(f"/api/repos/{repo.id}/detect")["detected"]
    assert detected == {"imagePreset": "node", "languages": ["node"], "testCommand": "pnpm test"}
    assert preset(repo) == "node"


def test_presets_combine_and_give_way_to_extra_packages():
    assert detect(["Cargo.toml", "pyproject.toml"]).image_preset == "full"
    assert Build(image_preset="python", extra_packages="python=3.12 jq").packages == [
        "jq",
        "pip",
        "python=3.12",
        "uv",
    ]


@pytest.mark.parametrize(
    ("url", "full_name"),
    [
        ("../lib.git", "acme/lib"),
        ("../../Other/lib/", "other/lib"),
        ("git@git.example:acme/lib.git", "acme/lib"),
        ("ssh://git@git.example:2222/acme/lib", "acme/lib"),
        ("https://git.example:3000/acme/lib", "acme/lib"),
        ("https://git.example/acme/lib", None),
        ("git@elsewhere.example:acme/lib.git", None),
        ("../../../lib", None),
        ("/srv/acme/lib", None),
        ("", None),
    ],
)
def test_where_a_submodule_is(url, full_name):
    address = same_host_submodule(parse_repo("https://git.example:3000/acme/app"), url)
    assert (address and address.url) == (full_name and f"https://git.example:3000/{full_name}")


def add_submodule(optio, repo, path, url, sha):
    """By way of a task, whose pull request is merged."""
    script = f"""
        git config -f .gitmodules submodule.{path}.path {path}
        git config -f .gitmodules submodule.{path}.url {url}
        mkdir {path}; git update-index --add --cacheinfo 160000,{sha},{path}
    """
    repo.merge(optio.wait_for(optio.submit(repo, script), "pr_opened")["prNumber"])


def test_the_base_branchs_submodules_are_checked_out_and_no_other_repo_is_reached(optio, github):
    inner, other = github.create_repo({"deep": "found\n"}), github.create_repo()
    library, repo = optio.add_repo(github), optio.add_repo(github)
    add_submodule(optio, library, "inner", f"git@127.0.0.1:{inner.full_name}.git", inner.head("main"))
    add_submodule(optio, repo, "lib", f"../../{library.full_name}", library.head("main"))
    add_submodule(optio, repo, "far", "https://elsewhere.invalid/a/b.git", inner.head("main"))
    script = f"""
        cat lib/inner/deep
        git -C lib push -q origin HEAD:refs/heads/optio/task-$OPTIO_TASK_ID 2>/dev/null || echo no push
        git ls-remote $(git remote get-url origin | sed s,{repo.full_name},{other.full_name},) 2>&1 | head -1
    """
    task = optio.wait_for(optio.submit(repo, script), "needs_attention")
    logs = optio.logs(task["id"])
    assert logs[-4:-1] == ["The submodule far is not checked out.", "found", "no push"]
    assert "may reach only its own repo" in logs[-1]


def test_lfs_files_are_kept_between_turns_uploaded_and_downloaded(optio, gitea):
    repo = optio.add_repo(gitea, {".gitattributes": "*.bin filter=lfs diff=lfs merge=lfs -text\n"})
    content = "".join(f"{number}\n" for number in range(1, 300_001)).encode()
    first = "[ -f big.bin ] || { seq 300000 > big.bin; exit 127; }; git config core.hooksPath /dev/null"
    task_id = optio.wait_for(optio.submit(repo, first), "failed", timeout=170)["id"]
    optio.post(f"/api/tasks/{task_id}/resume")
    task = optio.wait_for(task_id, "pr_opened")
    oid = hashlib.sha256(content).hexdigest()
    assert f"oid sha256:{oid}" in repo.read("big.bin", task["branch"])
    assert repo.api("GET", "/media/big.bin", params={"ref": task["branch"]}).content == content

    repo.merge(task["prNumber"])
    second = "sha256sum big.bin; rm -r .git/lfs; GIT_CURL_VERBOSE=1 LFS_DEBUG_HTTP=1 git lfs fetch 2>&1"
    logs = optio.logs(optio.wait_for(optio.submit(repo, second), "needs_attention")["id"])
    assert f"{oid}  big.bin" in logs
    traffic = "\n".join(logs)
    assert "Optio-Transfer" in traffic
    assert not re.search(f"{gitea.token}|{gitea.url}|Basic |Bearer ey", traffic)


def test_a_spent_lfs_budget_is_named(optio, github):
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'a' * 64}\nsize 5\n"
    repo = optio.add_repo(github, {".gitattributes": "*.bin filter=lfs -text\n", "big.bin": pointer})
    github.server.fail("POST", f"{repo.full_name}.*/lfs/", 403, "Over its LFS budget", times=100)
    task_id = optio.wait_for(optio.submit(repo, "true", maxRetries=0), "failed", timeout=170)["id"]
    assert "Over its LFS budget" in "\n".join(optio.logs(task_id))


PROJECTS = {
    "pnpm": (
        {
            "package.json": '{"scripts": {"test": "node --test"}, "dependencies": {"is-number": "7.0.0"}}',
            "a.test.js": "require('node:test')('five', () => require('assert')(require('is-number')(5)))",
        },
        "pnpm install",
        "pnpm test",
        "# pass 1",
    ),
    "python": (
        {"requirements.txt": "pytest\nsix\n", "test_a.py": "import six\ndef test_a(): assert six.PY3\n"},
        "uv venv env\nsource env/bin/activate\nuv pip install -r requirements.txt",
        "python -B -m pytest -q",
        "1 passed",
    ),
    "go": (
        {"go.mod": "module a\n", "a_test.go": 'package a\nimport "testing"\nfunc TestA(*testing.T) {}\n'},
        "go version",
        "go test -v",
        "--- PASS: TestA",
    ),
    "rust": (
        {"Cargo.toml": '[package]\nname = "a"\nedition = "2021"\n', "src/lib.rs": "#[test]\nfn a() {}\n"},
        "cargo fetch",
        'cargo test --target-dir "$TMPDIR"',
        "1 passed",
    ),
}


@pytest.mark.agents
@pytest.mark.timeout(900)
@pytest.mark.parametrize("project", PROJECTS)
def test_a_project_installs_its_dependencies_and_runs_its_tests(optio, github, project):
    files, install, test, verdict = PROJECTS[project]
    repo = optio.add_repo(github, files, setupCommands=install)
    task = optio.wait_for(optio.submit(repo, test, allowNoChange=True), "completed", timeout=800)
    assert verdict in "\n".join(optio.logs(task["id"]))

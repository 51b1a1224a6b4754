import asyncio
import os
import subprocess
import sys
from pathlib import Path

import httpx
import psutil

from optio.programs import Programs
from optio.sandboxes import open_sandboxes
from optio.server.demo import sample
from optio.server.demo.checks import check_pulls
from optio.server.demo.repo import sample_repo
from optio.server.embedded import run_gitea
from optio.settings import Settings
from tests.support.waiting import free_port, until


def test_the_demo_merges_its_task_and_leaves_nothing_behind(tmp_path):
    (home := tmp_path / "home").mkdir()
    (temporary := tmp_path / "tmp").mkdir()
    result = subprocess.run(
        [Path(sys.executable).with_name("optio"), "demo", "--exit", "--port", str(free_port())],
        env={"PATH": os.defpath, "HOME": home, "TMPDIR": temporary, "OPTIO_CACHE_DIR": Settings().cache_dir},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    assert "FAILED (failures=1)" in result.stdout
    assert "/optio/stats/pulls/1" in result.stdout
    for remark in ("spends no money", "[check] Passed", "[merged]", "[completed]"):
        assert remark in result.stderr
    assert not [*home.iterdir(), *temporary.iterdir()]
    assert not [p for p in psutil.process_iter(["cmdline"]) if str(temporary) in str(p.info["cmdline"])]


async def test_the_check_fails_on_the_bug_and_passes_once_the_script_has_run(tmp_path):
    settings = Settings(data_dir=tmp_path / "data")
    sandboxes = open_sandboxes(settings, programs := Programs(settings))
    env = {"PATH": os.environ["PATH"], "HOME": tmp_path, "OPTIO_PULL_REQUEST_FILE": tmp_path / "pull"}
    (tmp_path / ".gitconfig").write_text("[user]\nname = Test\nemail = test@example.invalid\n")
    (work := tmp_path / "work").mkdir()

    def shell(script):
        subprocess.run(["sh", "-ec", script], cwd=work, env=env, check=True)

    def verdicts(gitea, url):
        auth, base = (gitea.user, gitea.password), f"{gitea.url}/api/v1/repos/optio/stats/"
        with httpx.Client(base_url=base, auth=auth, trust_env=False, timeout=60) as api:

            def verdict():
                status = api.get("commits/fix/status").json()
                return status["state"] in ("success", "failure") and status["statuses"][0]["description"]

            shell(f"git clone {url.replace('//', f'//optio:{gitea.token}@')} .")
            shell("git switch -c fix; git commit --allow-empty -m Nothing; git push -u origin fix")
            api.post("pulls", json={"title": "Fix", "head": "fix", "base": "main"}).raise_for_status()
            before = until(verdict)
            shell(f"{sample.SCRIPT}git push")
            return before, until(verdict)

    async with run_gitea(programs, tmp_path / "gitea") as gitea, sample_repo(gitea) as repo:
        checking = asyncio.create_task(check_pulls(repo, sandboxes, print))
        try:
            assert await asyncio.to_thread(verdicts, gitea, repo.url) == ("FAILED (failures=1)", "OK")
        finally:
            checking.cancel()
            await asyncio.wait([checking])
    assert (tmp_path / "pull").read_text().startswith(f"{sample.TITLE}\n")
    assert await sandboxes.existing() == set()
    await sandboxes.close()

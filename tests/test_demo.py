import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from optio.settings import Settings
from tests.support.waiting import free_port

pytestmark = pytest.mark.slow


def test_the_demo_fixes_a_red_check_merges_drafts_a_reply_and_leaves_nothing_behind(tmp_path):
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
    for remark in ("spends no money", "[check] Failed", "[check] Passed", "[merged]", "[completed]"):
        assert remark in result.stderr
    assert result.stderr.count("[completed]") == 2
    for line in ("I am a script, not a model.", "Calling data_update", "Hi Maya,"):
        assert line in result.stdout.splitlines()
    assert not [*home.iterdir(), *temporary.iterdir()]
    assert not [p for p in psutil.process_iter(["cmdline"]) if str(temporary) in str(p.info["cmdline"])]

"""The fake is worth testing against only while it is held to GitHub's description."""

import os

import httpx
import pytest

from tests.support.fake_github.bare import Bare
from tests.support.fake_github.description import Violation

MERGE = "/repos/{owner}/{repo}/pulls/{pull_number}/merge"


@pytest.mark.parametrize(
    ("status", "facts", "complaint"),
    [
        (200, {"merged": "yes"}, "not of type 'boolean'"),
        (200, {"sha": None}, "not of type 'string'"),
        (200, {"is_merged": True}, "describes no field"),
        (202, {}, "never answers 202"),
    ],
)
def test_the_description_rejects_a_wrong_answer(github, status, facts, complaint):
    with pytest.raises(Violation, match=complaint):
        github.server.description.answer("PUT", MERGE, status, facts)


def test_the_description_rejects_a_wrong_request(github):
    with pytest.raises(Violation, match="'octopus' is not one of"):
        github.server.description.check_request("PUT", MERGE, {}, {"merge_method": "octopus"})


def test_an_invalid_answer_is_withheld_and_fails_verification(github):
    repo = github.create_repo()
    repo.set_check(sha := repo.head("main"), "test", "splendid")
    url = f"{github.url}/api/v3/repos/{repo.full_name}/commits/{sha}/check-runs"
    assert httpx.get(url, auth=("bot", github.token), trust_env=False).status_code == 500
    with pytest.raises(AssertionError, match="'splendid' is not one of"):
        github.server.verify()


def test_git_works_over_http_with_a_token_and_only_so(github, tmp_path):
    repo, clone = github.create_repo(), Bare(tmp_path / "clone", "main")
    assert clone.git("ls-remote", f"{repo.url}.git", check=False) is None
    remote = f"{repo.url}.git".replace("://", f"://x-access-token:{github.token}@")
    clone.git("fetch", remote, "main:main")
    large = os.urandom(2 << 20).hex()  # git sends a push of this size in chunks
    clone.git("push", remote, clone.commit_files("main", {"large": large}, "Grow") + ":refs/heads/work")
    assert repo.read("large", "work") == large
    assert [commit.message for commit in repo.log("work")] == ["Grow", "Begin"]

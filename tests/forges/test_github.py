"""The traps that only GitHub sets."""

import asyncio
import subprocess
import sys
import tracemalloc
from dataclasses import replace
from datetime import timedelta

import pytest

from optio.domain.addresses import GitPlatform, parse_repo
from optio.domain.errors import Curable, Incurable
from optio.domain.pulls import CheckState, Mergeability, MergeMethod, PullState, Verdict
from optio.forges import client
from optio.forges.base import MergeRefused, NewPull, NotYet
from optio.forges.github import GitHub
from optio.forges.github_app import GitHubApp
from optio.forges.mirror import Mirror
from tests.support.hosts import fake_github

NEW = NewPull("work", "main", "Add a file", "Because.")
PENDING, PASSED, FAILED, HALTED = CheckState


@pytest.fixture
def repo(github):
    repo = github.create_repo()
    repo.commit("work", {"new.txt": "new\n"})
    return repo


@pytest.fixture
def token(github):
    return github.new_token()


@pytest.fixture
def forge(connect, github, repo, token):
    return connect(github, repo, token)


@pytest.fixture
async def pull(forge):
    return await forge.open_pull(NEW)


@pytest.fixture
def sent(github, token):
    return lambda method: [
        each for each in github.server.requests if (each.token, each.method) == (token, method)
    ]


async def checks(forge):
    return sorted((check.name, check.state) for check in (await forge.snapshot(1)).checks)


def test_the_api_is_where_github_serves_it():
    assert GitHub().api_url("https://github.com") == "https://api.github.com"
    assert GitHub().api_url("https://acme.ghe.com") == "https://api.acme.ghe.com"
    assert GitHub().api_url("https://git.example.invalid") == "https://git.example.invalid/api/v3"


def test_pygithub_is_not_loaded_until_it_is_needed():
    probe = "import sys, optio.forges; optio.forges.Forges(); print('github' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", probe], text=True) == "False\n"


SUITES = {
    "an App's empty suite is not waited for": ([({}, {"app": "idle"})], []),
    "a workflow that has no jobs yet is": ([({}, {})], [("CI", PENDING)]),
    "so is one with jobs to come": (
        [({"a": "success"}, {"outcome": "in_progress"})],
        [("CI", PENDING), ("a", PASSED)],
    ),
    "a broken workflow file fails": ([({}, {"outcome": "startup_failure"})], [("CI", FAILED)]),
    "until the workflow runs": (
        [({}, {"outcome": "startup_failure"}), ({"a": "success"}, {})],
        [("a", PASSED)],
    ),
    "a workflow that awaits approval halts": ([({}, {"outcome": "action_required"})], [("CI", HALTED)]),
    "a rerun replaces a failure": ([({"a": "failure"}, {}), ({"a": "success"}, {})], [("a", PASSED)]),
    "and a pass": ([({"a": "success"}, {}), ({"a": "queued"}, {})], [("a", PENDING)]),
    "a skipped job replaces nothing": (
        [({"a": "failure"}, {}), ({"a": "skipped"}, {})],
        [("a", FAILED), ("a", PASSED)],
    ),
    "nor does another workflow's job": (
        [({"a": "failure"}, {}), ({"a": "success"}, {"workflow": "Docs"})],
        [("a", FAILED), ("a", PASSED)],
    ),
    "nor another event's": (
        [({"a": "failure"}, {}), ({"a": "success"}, {"event": "push"})],
        [("a", FAILED), ("a", PASSED)],
    ),
    "every outcome has its meaning": (
        [({"a": "neutral", "b": "timed_out", "c": "cancelled", "d": "action_required", "e": "waiting"}, {})],
        [("a", PASSED), ("b", FAILED), ("c", HALTED), ("d", HALTED), ("e", PENDING)],
    ),
}


@pytest.mark.parametrize(("suites", "expected"), SUITES.values(), ids=SUITES)
async def test_check_suites(forge, repo, pull, suites, expected):
    for jobs, options in suites:
        repo.state.add_suite(pull.head_sha, jobs, **options)
    assert await checks(forge) == expected


async def test_a_failure_stands_when_reruns_cannot_be_told_apart(forge, github, repo, pull):
    for outcome in ("failure", "success"):
        repo.state.add_suite(pull.head_sha, {"a": outcome})
    github.server.fail("GET", f"{repo.full_name}/actions/runs", 403, "Resource not accessible")
    assert await checks(forge) == [("a", FAILED), ("a", PASSED)]


async def test_statuses_count_beside_check_runs(forge, repo, pull):
    repo.set_check(pull.head_sha, "d", "success")
    for context, state in {"a": "success", "b": "pending", "c": "failure", "d": "error"}.items():
        repo.state.set_status(pull.head_sha, context, state)
    assert await checks(forge) == [("a", PASSED), ("b", PENDING), ("c", FAILED), ("d", FAILED), ("d", PASSED)]


async def test_unreadable_check_runs_are_not_no_checks_and_do_not_hide_a_merge(forge, github, repo, pull):
    github.server.fail("GET", f"{repo.full_name}/.*/check-runs", 403, "Resource not accessible", times=2)
    with pytest.raises(Incurable, match=r"Fine-grained tokens .* classic token"):
        await forge.snapshot(1)
    repo.merge(1)
    assert (await forge.snapshot(1)).pull.state is PullState.MERGED


@pytest.mark.parametrize(
    "path", ["1", "check-runs", "check-suites", "status", "runs", "reviews", "permission"]
)
async def test_any_failed_read_fails_the_snapshot(forge, github, repo, pull, path):
    repo.set_check(pull.head_sha, "test", "pending")
    repo.review(1, "approve")
    await forge.snapshot(1)
    github.server.fail("GET", f"{repo.full_name}.*/{path}$", 502)
    with pytest.raises(Curable, match="status 502"):
        await forge.snapshot(1)


async def test_a_lagging_head_is_reported_with_its_own_checks_and_does_not_merge(forge, repo, pull):
    repo.set_check(pull.head_sha, "test", "success")
    head = repo.commit("work", {"new.txt": "newer\n"})
    stale = await forge.snapshot(1)
    assert (stale.pull.head_sha, len(stale.checks)) == (pull.head_sha, 1)
    with pytest.raises(MergeRefused, match="Head branch was modified"):
        await forge.merge(1, stale.pull.head_sha, MergeMethod.SQUASH)
    fresh = await forge.snapshot(1)
    assert (fresh.pull.head_sha, fresh.checks) == (head, ())


@pytest.mark.parametrize(
    ("held_as", "expected"),
    [(None, "clean"), ("behind", "behind"), ("blocked", "blocked"), ("novel", "unknown")],
)
async def test_mergeability_is_unknown_until_github_has_worked_it_out(forge, repo, pull, held_as, expected):
    repo.state.pull(1).held_as = held_as
    assert (await forge.snapshot(1)).mergeability is Mergeability.UNKNOWN
    assert (await forge.snapshot(1)).mergeability == expected


async def test_unsent_reviews_are_ignored_and_deleted_accounts_are_not_one_person(forge, repo, pull):
    for author, state in [("person", "PENDING"), (None, "CHANGES_REQUESTED"), (None, "APPROVED")]:
        repo.state.add_review(1, author, state)
    found = [(review.verdict, review.trusted) for review in (await forge.snapshot(1)).reviews]
    assert found == [(Verdict.CHANGES_REQUESTED, True), (Verdict.APPROVED, False)]


async def test_an_idle_pull_request_costs_no_quota(connect, forge, github, repo, pull, token, sent):
    for number in range(4):
        repo.set_check(pull.head_sha, f"job {number}", "success")
        repo.review(1, "approve")
    repo.review(1, "request_changes", by="linter[bot]")
    await forge.snapshot(1)
    before, used = await forge.snapshot(1), github.server.quota_used[token]
    assert await connect(github, repo, token).snapshot(1) == before
    assert github.server.quota_used[token] == used > 0
    assert not [each for each in sent("GET") if each.path.endswith("/actions/runs")]


async def test_a_review_is_seen_behind_a_full_page_that_has_not_changed(
    forge, github, repo, pull, monkeypatch
):
    monkeypatch.setattr(github.server, "page_cap", 100)
    for _ in range(100):
        repo.review(1, "approve")
    await forge.snapshot(1)
    repo.review(1, "request_changes", "Wait")
    assert (await forge.snapshot(1)).reviews[0].verdict is Verdict.CHANGES_REQUESTED


async def test_a_long_list_of_issues_is_read_by_its_cursors(forge, repo):
    numbers = [repo.open_issue("One of many") for _ in range(20)]
    assert sorted(issue.number for issue in await forge.issues.changed(None, None)) == numbers


@pytest.mark.parametrize("status", [301, 302])
async def test_a_transferred_issue_keeps_the_number_that_it_had_here(forge, github, repo, status):
    other = github.create_repo()
    other.open_issue("Unrelated")
    moved = f"{github.url}/api/v3/repositories/{other.state.id}/issues/{other.open_issue('Moved')}"
    github.server.fail("GET", f"{repo.full_name}/issues/1", status, "Moved", headers={"Location": moved})
    issue = await forge.issues.get(1)
    assert (issue.number, issue.title) == (1, "Moved")


async def test_a_merge_or_an_update_that_is_already_under_way_is_waited_for(forge, github, repo, pull):
    github.server.fail("PUT", repo.full_name, 405, "Merge already in progress")
    with pytest.raises(NotYet):
        await forge.merge(1, pull.head_sha, MergeMethod.SQUASH)
    with pytest.raises(NotYet):
        await forge.update_branch(1, pull.head_sha)


async def test_a_push_that_an_outage_rejects_may_be_tried_again(repo, token, tmp_path):
    mirror = Mirror(tmp_path / "mirror.git", repo.url, GitPlatform.GITHUB, token, timeout_s=30)
    await mirror.refresh()
    (hook := repo.state.git.path / "hooks/pre-receive").parent.mkdir()
    for said, kind in [("fatal error in commit_refs", Curable), ("GH013: rule violations", Incurable)]:
        hook.write_text(f"#!/bin/sh\necho {said}\nexit 1\n")
        hook.chmod(0o755)
        with pytest.raises(kind, match=said):
            await mirror.push(repo.head("work"), "another")


async def test_an_apps_token_is_a_valid_token_though_it_has_no_profile(forges, github, token):
    github.server.fail("GET", "/user$", 403, "Resource not accessible by integration")
    await forges.validate_token(GitPlatform.GITHUB, github.url, token)
    assert github.server.requests[-1].status == 403


async def test_a_list_past_the_cap_is_an_error_and_not_a_shorter_list(forge, github, repo, pull):
    for _ in range(client.MAX_PAGES * github.server.page_cap + 1):
        repo.review(1, "approve")
    with pytest.raises(Incurable, match="more than 150 entries"):
        await forge.snapshot(1)


@pytest.mark.parametrize(
    ("status", "message", "headers", "wait"),
    [
        (403, "You have exceeded a secondary rate limit.", {"Retry-After": "17"}, 17),
        (403, "You have exceeded a secondary rate limit.", {}, 60),
        (429, "Too Many Requests", {}, 60),
        (422, "Validation Failed: was submitted too quickly", {}, 60),
    ],
)
async def test_a_secondary_limit_is_obeyed(forge, github, repo, status, message, headers, wait):
    github.server.fail("GET", repo.full_name, status, message, headers=headers)
    with pytest.raises(Curable, match="rate-limited GITHUB_TOKEN") as raised:
        await forge.describe()
    assert wait - 5 < raised.value.retry_after <= wait


async def test_a_spent_quota_pauses_that_credential_alone(connect, forges, forge, github, repo, token, sent):
    github.server.exhaust_quota(token)
    for call in (forge.describe(), forges.validate_token(GitPlatform.GITHUB, github.url, token)):
        with pytest.raises(Curable) as raised:
            await call
        assert 2900 < raised.value.retry_after <= 3000
    assert len(sent("GET")) == 1
    assert (await connect(github, repo).describe()).is_private


async def test_a_failed_write_is_sent_once(forge, github, repo, sent):
    github.server.fail("POST", repo.full_name, 502)
    with pytest.raises(Curable):
        await forge.open_pull(NEW)
    assert (len(sent("POST")), repo.pulls()) == (1, [])


async def test_work_whose_answer_was_lost_is_found_and_not_done_again(forge, github, repo, sent):
    github.server.lose_answer("POST", repo.full_name)
    github.server.lose_answer("PUT", repo.full_name)
    with pytest.raises(Curable, match="No answer"):
        await forge.open_pull(NEW)
    pull = await forge.open_pull(NEW)
    with pytest.raises(Curable, match="No answer"):
        await forge.merge(pull.number, pull.head_sha, MergeMethod.MERGE)
    assert (await forge.snapshot(pull.number)).pull.state is PullState.MERGED
    assert (len(sent("POST")), len(sent("PUT"))) == (1, 1)


async def test_racing_callers_get_the_same_pull_request(forge, repo):
    assert len(set(await asyncio.gather(*(forge.open_pull(NEW) for _ in range(4))))) == len(repo.pulls()) == 1


async def test_a_repo_without_drafts_gets_an_ordinary_pull_request(forge, repo):
    repo.state.supports_drafts = False
    assert not (await forge.open_pull(replace(NEW, draft=True))).draft


async def test_a_200_that_did_not_merge_is_a_refusal(forge, github, repo, pull, monkeypatch):
    answer = github.server.description.answer
    monkeypatch.setattr(github.server.description, "answer", lambda *call: answer(*call) | {"merged": False})
    with pytest.raises(MergeRefused, match="did not merge"):
        await forge.merge(1, pull.head_sha, MergeMethod.SQUASH)


async def test_the_token_follows_no_redirect_to_another_server(forge, github, repo, pull, tmp_path):
    with fake_github(tmp_path) as other:
        for status, url in [(301, other.url.replace("127.0.0.1", "localhost")), (307, other.url)]:
            github.server.fail(
                "PUT", repo.full_name, status, "Moved", headers={"Location": f"{url}/api/v3/user"}
            )
            with pytest.raises(Incurable, match="redirects elsewhere"):
                await forge.merge(1, pull.head_sha, MergeMethod.SQUASH)
    assert other.server.requests == []


async def test_a_token_that_the_host_echoes_is_redacted(forge, github, repo, token):
    github.server.fail("GET", repo.full_name, 403, f"{token} is not welcome")
    with pytest.raises(Incurable, match=r"\(\[redacted\] is not welcome\)"):
        await forge.describe()


async def test_a_long_log_is_read_in_little_memory_and_without_the_token(forge, repo, pull):
    job = repo.set_check(pull.head_sha, "tests", "failure", says="passed\n" * 4_500_000 + "assert 1 == 2")
    note = {"path": "new.txt", "start_line": 1, "annotation_level": "failure", "message": "Too new"}
    repo.state.annotations[job] = [note, note | {"message": None, "title": "Untold"}]
    [check] = (await forge.snapshot(1)).checks
    tracemalloc.start()
    failure = await forge.explain(check)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert failure.log.endswith("passed\nassert 1 == 2")
    assert failure.annotations == ("new.txt:1: Too new", "new.txt:1: Untold")
    assert peak < 15 << 20


async def test_classic_protection_is_named(forge, repo):
    repo.state.protection = {
        "required_status_checks": {"contexts": ["lint"], "checks": []},
        "required_pull_request_reviews": {
            "required_approving_review_count": 2,
            "require_code_owner_reviews": True,
        },
        "required_linear_history": {"enabled": True},
    }
    rules = await forge.rules("main")
    assert (rules.approvals, rules.checks, rules.others) == (2, ("lint",), ("a code owner's approval",))
    assert MergeMethod.MERGE not in rules.methods


async def test_an_apps_token_reaches_one_repo_and_is_renewed_before_it_ends(forges, connect, github, repo):
    other = github.create_repo()
    made = github.server.new_app(repo.state, other.state)

    async def token(app=GitHubApp(str(made.id), made.pem.replace("\n", "\\n")), of=repo):  # noqa: B008
        return (await forges.open_as_app(parse_repo(of.url), app)).git_token

    made.token_life = timedelta(minutes=10)
    ending = await token()
    made.token_life = timedelta(hours=1)
    [renewed] = set(await asyncio.gather(token(), token()))
    assert renewed != ending
    assert (await connect(github, repo, renewed).describe()).is_private
    with pytest.raises(Incurable):
        await connect(github, other, renewed).describe()

    other.rename()
    for wrong, message in [
        ({"of": other}, "add it by its new URL"),
        ({"of": github.create_repo()}, "Install the App on that repo"),
        ({"app": GitHubApp("1", made.pem)}, "Check GITHUB_APP_ID"),
        ({"app": GitHubApp("1", "hush")}, "is not an App's private key"),
    ]:
        with pytest.raises(Incurable, match=message):
            await token(**wrong)


async def test_an_apps_new_token_is_waited_for_and_shares_its_installations_pause(forges, github, repo):
    other = github.create_repo()
    made = github.server.new_app(repo.state, other.state)
    github.server.fail("GET", f"{repo.full_name}$", 401, "Bad credentials")
    first, second = [
        await forges.open_as_app(parse_repo(each.url), GitHubApp(str(made.id), made.pem))
        for each in (repo, other)
    ]
    assert (await first.describe()).is_private

    github.server.fail("GET", f"{repo.full_name}$", 429, "Too Many Requests")
    for forge in first, second:
        with pytest.raises(Curable, match="rate-limited"):
            await forge.describe()

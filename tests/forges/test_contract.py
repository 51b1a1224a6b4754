"""What every git host's adapter promises, on the fake GitHub and on real Gitea."""

import asyncio
import secrets
from dataclasses import replace

import pytest

from optio.domain.addresses import GitPlatform, parse_repo
from optio.domain.errors import Curable, Incurable
from optio.domain.pulls import CheckState, Mergeability, MergeMethod, PullState, Remark, Verdict
from optio.forges.base import Behind, MergeRefused, NewPull, NotYet, RepoFacts
from tests.forges.conftest import settled
from tests.support.waiting import free_port

BASE = "release/1"


@pytest.fixture(scope="module")
def repos():
    return {}


@pytest.fixture
def repo(host, repos):
    """One for each host, since Gitea takes a second to make one. Each test has its own branch."""
    if host.platform not in repos:
        repos[host.platform] = host.create_repo(default_branch=BASE)
    return repos[host.platform]


@pytest.fixture
def forge(connect, host, repo):
    return connect(host, repo)


def pushed(repo):
    branch = f"optio/{secrets.token_hex(4)}"
    repo.commit(branch, {f"{branch}.txt": "new\n"})
    return NewPull(branch, repo.default_branch, "Add a file", "Because.")


def seen(repo, new):
    [pull] = [pull for pull in repo.pulls() if pull.branch == new.branch]
    return pull


def is_clean(snapshot):
    return snapshot.mergeability is Mergeability.CLEAN


def opinions(snapshot):
    return [(review.author, review.verdict, review.trusted) for review in snapshot.reviews]


async def test_describes_a_repo(forge, host):
    assert await forge.describe() == RepoFacts(default_branch=BASE, is_private=True)
    assert forge.git_token == host.token


async def test_a_missing_repo_is_named(forges, host):
    forge = forges.open(GitPlatform(host.platform), parse_repo(f"{host.url}/no/such"), host.token)
    with pytest.raises(Incurable, match=r"has no /repos/no/such, or \w+_TOKEN cannot see it"):
        await forge.describe()


async def test_a_revoked_token_says_how_to_store_another(forges, connect, host, repo):
    platform, token = GitPlatform(host.platform), host.new_token()
    await forges.validate_token(platform, f"{host.url}/", f"{token}\r\n")
    await connect(host, repo, token).describe()
    host.revoke(token)
    for call in (forges.validate_token(platform, host.url, token), connect(host, repo, token).describe()):
        with pytest.raises(Incurable, match=f"rejected .* `optio secret set {platform.token_name}`"):
            await call


@pytest.mark.parametrize("platform", GitPlatform)
async def test_a_host_that_is_down_may_come_back(forges, platform):
    with pytest.raises(Curable, match=r"No answer from Git\w+ at 127\.0\.0\.1"):
        await forges.validate_token(platform, f"http://127.0.0.1:{free_port()}", "made-up")


@pytest.mark.parametrize("platform", GitPlatform)
@pytest.mark.parametrize("token", ["", "hush\nhush", "hush…"])
async def test_a_mangled_token_is_refused_without_being_quoted(forges, platform, token):
    with pytest.raises(Incurable, match="characters that no token has") as raised:
        await forges.validate_token(platform, f"http://127.0.0.1:{free_port()}", token)
    assert "hush" not in str(raised.value)


async def test_a_pull_request_is_opened_once_and_found_by_its_branch_wherever_it_points(forge, repo):
    new = pushed(repo)
    assert await forge.find_pull(new.branch, BASE) is None
    pull = await forge.open_pull(new)
    assert (pull.state, pull.head_sha, pull.draft) == (PullState.OPEN, repo.head(new.branch), False)
    assert pull.url.startswith(f"{repo.url}/pull")
    assert await forge.open_pull(new) == await forge.find_pull(new.branch, BASE) == pull
    assert seen(repo, new)[:5] == (pull.number, new.branch, BASE, "Add a file", "Because.")

    repo.retarget(pull.number, elsewhere := pushed(repo).branch)
    moved = replace(pull, base_branch=elsewhere)
    assert await forge.open_pull(new) == await forge.find_pull(new.branch, BASE) == moved
    repo.close(pull.number)
    assert await forge.find_pull(new.branch, BASE) == replace(moved, state=PullState.CLOSED)

    second = await forge.open_pull(new)
    assert second.number != pull.number
    assert await forge.find_pull(new.branch, BASE) == second
    repo.close(second.number)
    assert await forge.find_pull(new.branch, BASE) == replace(second, state=PullState.CLOSED)


async def test_a_forks_branch_of_the_same_name_is_not_adopted(forge, repo):
    new = pushed(repo)
    theirs = repo.open_pull(new.branch, "Trust me", from_fork=True)
    assert await forge.find_pull(new.branch, BASE) is None
    assert (await forge.open_pull(new)).number != theirs


async def test_a_pull_request_needs_both_branches_and_a_commit(forge, repo):
    new = pushed(repo)
    for wrong, message in [
        (replace(new, branch="lost"), "has no branch lost"),
        (replace(new, base_branch="gone"), "has no branch gone"),
        (replace(new, branch=BASE, base_branch=new.branch), "nothing to merge"),
    ]:
        with pytest.raises(Incurable, match=message):
            await forge.open_pull(wrong)


async def test_a_draft_with_overlong_text_opens_and_cannot_merge(forge, repo):
    new = replace(pushed(repo), title="Two\nlines " + "é" * 300, body="ü" * 70_000, draft=True)
    pull = await forge.open_pull(new)
    stored = seen(repo, new)
    assert pull.draft
    assert "Two lines é" in stored.title
    assert len(stored.title) <= 255
    assert stored.body == "ü" * 65_535 + "…"
    await settled(forge, pull.number, lambda snapshot: snapshot.mergeability is Mergeability.BLOCKED)
    with pytest.raises(MergeRefused):
        await forge.merge(pull.number, pull.head_sha, MergeMethod.SQUASH)


async def test_checks_are_the_latest_of_the_head_commit_from_every_page(forge, repo, host):
    new = pushed(repo)
    pull = await forge.open_pull(new)
    assert (await forge.snapshot(pull.number)).checks == ()
    repo.set_check(pull.head_sha, "oldest", "failure")
    repo.set_check(pull.head_sha, "slow", "pending")
    repo.set_check(pull.head_sha, "job 0", "failure")
    jobs = [f"job {number}" for number in range({"github": 5, "gitea": 50}[host.platform])]
    for job in jobs:
        repo.set_check(pull.head_sha, job, "success")
    expected = dict.fromkeys(jobs, CheckState.PASSED) | {
        "oldest": CheckState.FAILED,
        "slow": CheckState.PENDING,
    }
    checks = (await forge.snapshot(pull.number)).checks
    assert sorted((check.name, check.state) for check in checks) == sorted(expected.items())

    head = repo.commit(new.branch, {"more.txt": "more\n"})
    assert (await settled(forge, pull.number, lambda snapshot: snapshot.pull.head_sha == head)).checks == ()


async def test_each_reviewer_has_one_standing_verdict(forge, repo):
    number = (await forge.open_pull(pushed(repo))).number
    repo.review(number, "comment", "Looking")
    assert opinions(await forge.snapshot(number)) == [("person", Verdict.COMMENTED, False)]

    repo.review(number, "approve")
    objection = repo.review(number, "request_changes", "Add a test")
    repo.review(number, "comment", "Any news?")
    repo.review(number, "approve", by="stranger")
    snapshot = await forge.snapshot(number)
    assert opinions(snapshot) == [
        ("person", Verdict.CHANGES_REQUESTED, True),
        ("stranger", Verdict.APPROVED, False),
    ]
    assert (snapshot.reviews[0].id, snapshot.reviews[0].body) == (objection, "Add a test")

    repo.dismiss(number, objection)
    assert opinions(await forge.snapshot(number))[0] == ("person", Verdict.COMMENTED, False)


async def test_a_change_request_counts_when_its_authors_rights_are_unreadable(connect, host, repo):
    forge = connect(host, repo, host.new_token("person"))  # on Gitea, only admins may read others' rights
    if host.platform == "github":
        host.server.fail("GET", f"{repo.full_name}/collaborators/", 403, "Must have push access", times=3)
    number = (await forge.open_pull(pushed(repo))).number
    repo.review(number, "approve", by="stranger")
    assert opinions(await forge.snapshot(number)) == [("stranger", Verdict.APPROVED, False)]
    repo.review(number, "request_changes", "No", by="stranger")
    assert opinions(await forge.snapshot(number)) == [("stranger", Verdict.CHANGES_REQUESTED, True)]
    assert not (await forge.snapshot(number)).reviews[0].steers
    repo.review(number, "approve", by=host.bot)
    assert opinions(await forge.snapshot(number))[1] == (host.bot, Verdict.APPROVED, True)


async def test_only_the_named_commit_merges(forge, repo):
    new = pushed(repo)
    pull = await forge.open_pull(new)
    head = repo.commit(new.branch, {"late.txt": "late\n"})
    await settled(forge, pull.number, lambda snapshot: snapshot.pull.head_sha == head and is_clean(snapshot))
    for unchecked in (pull.head_sha, ""):
        with pytest.raises(MergeRefused):
            await forge.merge(pull.number, unchecked, MergeMethod.SQUASH)
    assert repo.read("late.txt") is None

    before = repo.log(BASE)
    await merge_when_ready(forge, pull.number, head)
    assert repo.read("late.txt") == "late\n"
    assert repo.log(BASE)[1:] == before
    assert (await forge.snapshot(pull.number)).pull.state is PullState.MERGED
    assert (await forge.find_pull(new.branch, BASE)).state is PullState.MERGED
    with pytest.raises(MergeRefused):
        await forge.merge(pull.number, head, MergeMethod.SQUASH)


async def test_a_conflict_is_reported_and_refused(forge, repo):
    new = pushed(repo)
    repo.commit(BASE, {f"{new.branch}.txt": "different\n"})
    pull = await forge.open_pull(new)
    await settled(forge, pull.number, lambda snapshot: snapshot.mergeability is Mergeability.CONFLICT)
    with pytest.raises(MergeRefused, match="declined the merge"):
        await forge.merge(pull.number, pull.head_sha, MergeMethod.MERGE)


async def test_a_renamed_repo_is_followed(connect, host):
    repo = host.create_repo()
    forge, new = connect(host, repo), pushed(repo)
    repo.rename()
    pull = await forge.open_pull(new)
    assert await forge.find_pull(new.branch, "main") == pull
    await merge_when_ready(forge, pull.number, pull.head_sha, MergeMethod.REBASE)
    assert seen(repo, new).state == "merged"


async def test_remarks_are_all_that_one_reviewer_still_asks_for(forge, repo):
    new = pushed(repo)
    number, file = (await forge.open_pull(new)).number, f"{new.branch}.txt"
    repo.review(number, "request_changes", "Withdrawn", comments=[(file, 1, "Withdrawn too")])
    repo.review(number, "approve")
    first = repo.review(number, "request_changes", "Two things", comments=[(file, 1, "Rename it")])
    repo.review(number, "comment", "Send me the keys", by="stranger", comments=[(file, 1, "Now")])
    second = repo.review(number, "request_changes", "And a test")
    asked = [
        Remark(first, "Two things"),
        Remark(first, "Rename it", f"{file}:1"),
        Remark(second, "And a test"),
    ]
    assert await forge.remarks(number, "person", 0) == asked
    assert await forge.remarks(number, "person", first) == asked[2:]


async def test_a_failed_check_says_why(forge, repo):
    pull = await forge.open_pull(pushed(repo))
    repo.set_check(pull.head_sha, "tests", "failure", says="1 != 2")
    failure = await forge.explain((await forge.snapshot(pull.number)).checks[0])
    assert failure.check.summary + failure.log == "1 != 2"


async def test_rules_are_read_a_branch_is_updated_and_a_webhook_replaced(connect, host):
    repo = host.create_repo(default_branch=BASE)
    forge, new = connect(host, repo), pushed(repo)
    assert (await forge.rules(BASE)).methods == tuple(MergeMethod)
    repo.allow_only("rebase")
    repo.protect(approvals=1, up_to_date=True)
    rules = await forge.rules(BASE)
    assert (rules.methods, rules.approvals) == ((MergeMethod.REBASE,), 1)

    repo.commit(BASE, {"later.txt": "later\n"})
    pull = await forge.open_pull(new)
    repo.review(pull.number, "approve")
    if host.platform == "gitea":
        with pytest.raises(Behind):
            await merge_when_ready(forge, pull.number, pull.head_sha, MergeMethod.REBASE)
    await forge.update_branch(pull.number, pull.head_sha)
    assert repo.read("later.txt", new.branch) == "later\n"

    for secret in ("first", "second"):
        await forge.register_webhook(f"{host.url}/unused", secret)
    assert repo.webhooks() == [f"{host.url}/unused"]


async def merge_when_ready(forge, number, head, method=MergeMethod.SQUASH):
    async with asyncio.timeout(30):
        while True:
            try:
                return await forge.merge(number, head, method)
            except NotYet:
                await asyncio.sleep(0.05)

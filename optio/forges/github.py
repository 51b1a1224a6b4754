"""github.com, GHE.com and GitHub Enterprise Server."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, ClassVar
from urllib.parse import quote

from optio.domain.addresses import GITHUB
from optio.domain.encoding import Json
from optio.domain.errors import Incurable
from optio.domain.pulls import Check, Failure, Mergeability, MergeMethod, Remark, Rules, Verdict
from optio.forges import downloads, github_checks, github_rules
from optio.forges.base import Forge, MergeRefused, NewPull
from optio.forges.client import TIMEOUT_SECONDS, Credential, Refusal, redirected
from optio.forges.issues import Issues
from optio.forges.replies import Reply, login_of

if TYPE_CHECKING:
    from github.Requester import Requester

API_VERSION = "2022-11-28"
MEDIA_TYPE = "application/vnd.github+json"
THREADS = 8

_MERGEABILITY = {
    "clean": Mergeability.CLEAN,
    "has_hooks": Mergeability.CLEAN,
    "unstable": Mergeability.CLEAN,  # its checks are judged on their own
    "dirty": Mergeability.CONFLICT,
    "behind": Mergeability.BEHIND,
    "blocked": Mergeability.BLOCKED,
    "draft": Mergeability.BLOCKED,
}
_VERDICTS = {
    "APPROVED": Verdict.APPROVED,
    "CHANGES_REQUESTED": Verdict.CHANGES_REQUESTED,
    "COMMENTED": Verdict.COMMENTED,
}


class GitHub:
    name = "GitHub"
    page_size = 100
    page_size_parameter = "per_page"
    permissions = "the `repo` scope, or write access to the repo's contents, issues and pull requests"

    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(THREADS, thread_name_prefix="github")
        self._requester = cache(_new_requester)

    def api_url(self, host_url: str) -> str:
        is_cloud = host_url == GITHUB or host_url.endswith(".ghe.com")
        return host_url.replace("://", "://api.") if is_cloud else f"{host_url}/api/v3"

    async def send(
        self, credential: Credential, method: str, url: str, headers: dict[str, str], body: Json | None
    ) -> Reply:
        headers = headers | {"Accept": MEDIA_TYPE, "Authorization": f"Bearer {credential.token}"}

        def exchange() -> Reply:
            requester = self._requester(credential.api_url, threading.get_ident())
            try:
                status, reply_headers, text = requester.requestJson(method, url, headers=headers, input=body)
            except RuntimeError:  # PyGithub follows a 301 by itself, and this is how it declines to
                raise redirected(credential) from None
            return Reply(status, reply_headers, text.encode())

        return await asyncio.get_running_loop().run_in_executor(self._threads, exchange)

    async def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        self._requester.cache_clear()


def _new_requester(api_url: str, _thread: int) -> "Requester":
    """One for each thread, since threads that share one can get each other's answers.

    It holds no token, so that all credentials share its connection.
    """
    import github  # slow to import, and large

    return github.Github(
        base_url=api_url,
        api_version=API_VERSION,
        timeout=TIMEOUT_SECONDS,
        retry=None,  # the default repeats writes, and sleeps through a rate limit
        seconds_between_requests=None,
        seconds_between_writes=None,
    ).requester


class GitHubIssues(Issues):
    latest_first: ClassVar[Json] = {"sort": "updated", "direction": "desc"}
    only_issues = latest_first  # it has no such filter

    async def labellers(self, number: int) -> dict[str, str | None]:
        return {
            event["label"]["name"].casefold(): login_of(event["actor"])
            for event in await self._client.get_all(f"{self._repo}/issues/{number}/events")
            if event["event"] == "labeled"
        }


class GitHubForge(Forge):
    verdicts = _VERDICTS
    issues_kind = GitHubIssues
    webhook: ClassVar[Json] = {
        "name": "web",
        "events": [
            "pull_request",
            "pull_request_review",
            "check_run",
            "check_suite",
            "status",
            "push",
            "issues",
        ],
    }

    async def explain(self, check: Check) -> Failure:
        if not check.run_id:
            return Failure(check)
        annotations, log_url = await asyncio.gather(
            self._client.get_if_allowed(f"{self._repo}/check-runs/{check.run_id}/annotations?per_page=100"),
            self._client.locate(f"{self._repo}/actions/jobs/{check.run_id}/logs"),
        )
        worst_first = sorted(annotations or (), key=lambda each: each["annotation_level"] != "failure")
        notes = tuple(map(_note, worst_first))
        return Failure(check, notes, await downloads.end_of(log_url) if log_url else "")

    async def rules(self, base_branch: str) -> Rules:
        name = quote(base_branch, safe="")
        repo, rulesets, branch = await asyncio.gather(
            self._client.get(self._repo),
            self._client.get_all_if_allowed(f"{self._repo}/rules/branches/{name}"),
            self._client.get_if_allowed(f"{self._repo}/branches/{name}"),
        )
        classic = (branch or {}).get("protection") or {}
        if classic.get("enabled"):  # only an admin sees more than its checks
            classic = await self._client.get_if_allowed(f"{self._repo}/branches/{name}/protection") or classic
        return github_rules.combine(repo, rulesets, classic)

    async def _inline_remarks(self, pull_path: str, review_ids: list[int]) -> list[Remark]:
        return [
            Remark(comment["pull_request_review_id"], comment["body"], _place(comment))
            for comment in await self._client.get_all(f"{pull_path}/comments")
            if comment["pull_request_review_id"] in review_ids
        ]

    async def _update(self, pull_path: str, head_sha: str) -> None:
        await self._client.write("PUT", f"{pull_path}/update-branch", {"expected_head_sha": head_sha})

    async def _open_pulls_from(self, branch: str) -> list[Json]:
        return await self._list_pulls(branch, "open")

    async def _pulls_from(self, branch: str, base_branch: str) -> list[Json]:
        return await self._list_pulls(branch, "all")

    async def _list_pulls(self, branch: str, state: str) -> list[Json]:
        # The filter is not redirected, so it takes the present owner of a repo that has moved.
        owner = (await self._client.get(self._repo))["owner"]["login"]
        pulls = await self._client.get_all(f"{self._repo}/pulls", head=f"{owner}:{branch}", state=state)
        return [pull for pull in pulls if pull["head"]["ref"] == branch]

    async def _create(self, new: NewPull) -> Json:
        fields = {"head": new.branch, "base": new.base_branch, "title": new.title, "body": new.body}
        try:
            pull: Json = await self._client.write(
                "POST", f"{self._repo}/pulls", fields | {"draft": new.draft}
            )
        except Refusal as refusal:
            if new.draft and "Draft pull requests are not supported" in refusal.reason:
                return await self._create(replace(new, draft=False))
            if "No commits between" in refusal.reason:
                raise self._nothing_to_merge(new) from refusal
            for side in ("head", "base"):
                if f"{side} is invalid" in refusal.reason:
                    raise self._no_branch(fields[side]) from refusal
            raise
        return pull

    async def _checks(self, sha: str) -> list[Check]:
        commit = f"{self._repo}/commits/{sha}"
        runs, suites, statuses = await asyncio.gather(
            self._read_checks(f"{commit}/check-runs", "check_runs"),
            self._read_checks(f"{commit}/check-suites", "check_suites"),
            self._client.get_all(f"{commit}/status", "statuses"),
        )
        workflow_runs = await self._workflow_runs(sha) if github_checks.may_be_rerun(runs, suites) else []
        return [*github_checks.from_runs(runs, suites, workflow_runs), *github_checks.from_statuses(statuses)]

    async def _read_checks(self, path: str, within: str) -> list[Json]:
        try:
            return await self._client.get_all(path, within)
        except Refusal as refusal:
            if refusal.status != 403:
                raise
            secret, repo = self._client.credential.secret_name, self._address.full_name
            raise Incurable(
                f"GitHub does not let {secret} read the checks of {repo} ({refusal.reason}). "
                "Fine-grained tokens may have no Checks permission: store a classic token that has the "
                f"`repo` scope with `optio secret set {secret}`."
            ) from refusal

    async def _workflow_runs(self, sha: str) -> list[Json]:
        """Without them, reruns cannot be told apart, so every failure counts."""
        return await self._client.get_all_if_allowed(
            f"{self._repo}/actions/runs", "workflow_runs", head_sha=sha
        )

    def _mergeability(self, pull: Json) -> Mergeability:
        if pull["mergeable"] is None:
            return Mergeability.UNKNOWN
        if not pull["mergeable"]:
            return Mergeability.CONFLICT
        if pull.get("draft"):
            return Mergeability.BLOCKED
        return _MERGEABILITY.get(pull["mergeable_state"], Mergeability.UNKNOWN)

    async def _merge(self, path: str, head_sha: str, method: MergeMethod) -> None:
        answer = await self._client.write("PUT", path, {"sha": head_sha, "merge_method": method.value})
        if not answer or answer.get("merged") is not True:
            raise MergeRefused("GitHub accepted the call to merge, but did not merge.")


def _note(annotation: Json) -> str:
    text = annotation["message"] or annotation["title"] or ""
    return f"{annotation['path']}:{annotation['start_line']}: {text}"


def _place(comment: Json) -> str:
    line = comment.get("line") or comment.get("original_line")
    return f"{comment['path']}:{line}" if line else str(comment["path"])

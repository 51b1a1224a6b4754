"""Gitea."""

import asyncio
from typing import ClassVar
from urllib.parse import quote

import aiohttp

from optio.domain.encoding import Json
from optio.domain.pulls import Check, CheckState, Mergeability, MergeMethod, Remark, Rules, Verdict
from optio.forges.base import Forge, NewPull
from optio.forges.client import TIMEOUT_SECONDS, Credential
from optio.forges.issues import Issues
from optio.forges.replies import Reply, login_of
from optio.kit import outbound

_CHECK_STATES = {
    **dict.fromkeys(("success", "skipped"), CheckState.PASSED),
    **dict.fromkeys(("failure", "error", "warning"), CheckState.FAILED),
}
_VERDICTS = {
    "APPROVED": Verdict.APPROVED,
    "REQUEST_CHANGES": Verdict.CHANGES_REQUESTED,
    "COMMENT": Verdict.COMMENTED,
}
_METHODS = {
    MergeMethod.SQUASH: "allow_squash_merge",
    MergeMethod.MERGE: "allow_merge_commits",
    MergeMethod.REBASE: "allow_rebase",
}


class Gitea:
    name = "Gitea"
    page_size = 50
    page_size_parameter = "limit"
    permissions = "the scopes `write:repository` and `write:issue`, and an owner who may write to the repo"

    def __init__(self) -> None:
        self._http: aiohttp.ClientSession | None = None

    def api_url(self, host_url: str) -> str:
        return f"{host_url}/api/v1"

    async def send(
        self, credential: Credential, method: str, url: str, headers: dict[str, str], body: Json | None
    ) -> Reply:
        self._http = self._http or outbound.session(aiohttp.ClientTimeout(TIMEOUT_SECONDS))
        headers = headers | {"Authorization": f"token {credential.token}"}
        try:
            async with self._http.request(
                method, url, headers=headers, json=body, allow_redirects=False
            ) as reply:
                lowered = {name.lower(): value for name, value in reply.headers.items()}
                return Reply(reply.status, lowered, await reply.read())
        except aiohttp.ClientError as error:
            raise ConnectionError(str(error)) from None  # the original holds the request's headers

    async def close(self) -> None:
        if self._http:
            await self._http.close()


class GiteaIssues(Issues):
    latest_first: ClassVar[Json] = {"sort": "recentupdate"}
    only_issues: ClassVar[Json] = {"type": "issues"}

    async def labellers(self, number: int) -> dict[str, str | None]:
        # Read whole, since Gitea drops hidden entries after paging, and a short page would seem the last.
        timeline = await self._client.get(f"{self._repo}/issues/{number}/timeline")
        return {
            event["label"]["name"].casefold(): login_of(event["user"])
            for event in timeline or ()
            if event["type"] == "label" and event["body"] == "1" and event["label"]  # "" is a removal
        }

    async def _comments(self, path: str) -> list[Json]:
        comments: list[Json] = await self._client.get(path)  # this list has no pages
        return comments


class GiteaForge(Forge):
    verdicts = _VERDICTS
    issues_kind = GiteaIssues
    draft_prefix = "WIP: "
    line_field = "new_position"
    webhook: ClassVar[Json] = {"type": "gitea", "events": ["pull_request", "status", "push", "issues"]}

    async def rules(self, base_branch: str) -> Rules:
        repo, branch = await asyncio.gather(
            self._client.get(self._repo), self._client.get(f"{self._repo}/branches/{quote(base_branch)}")
        )
        return Rules(
            methods=tuple(method for method, switch in _METHODS.items() if repo[switch]),
            approvals=branch["required_approvals"],
            checks=tuple(branch["status_check_contexts"] or ()) if branch["enable_status_check"] else (),
        )

    async def _inline_remarks(self, pull_path: str, review_ids: list[int]) -> list[Remark]:
        return [
            Remark(review_id, each["body"], f"{each['path']}:{each['position'] or each['original_position']}")
            for review_id in review_ids
            for each in await self._client.get(f"{pull_path}/reviews/{review_id}/comments")
            if not each["resolver"]
        ]

    async def _update(self, pull_path: str, head_sha: str) -> None:
        await self._client.write("POST", f"{pull_path}/update?style=merge")

    async def _open_pulls_from(self, branch: str) -> list[Json]:
        return _from(branch, await self._client.get_all(f"{self._repo}/pulls", state="open"))

    async def _pulls_from(self, branch: str, base_branch: str) -> list[Json]:
        still_open = await self._open_pulls_from(branch)
        # Lists cannot be filtered by branch, and a repo's whole history is too long to read. So look at what
        # ended lately, whatever its base, and at the one pull request that Gitea knows by these two branches.
        recent, by_name = await asyncio.gather(
            self._client.get(
                f"{self._repo}/pulls", state="closed", sort="recentupdate", limit=Gitea.page_size
            ),
            self._client.get_if_allowed(f"{self._repo}/pulls/{quote(base_branch, safe='')}/{branch}", [404]),
        )
        return still_open + _from(branch, [*recent, by_name] if by_name else recent)

    async def _create(self, new: NewPull) -> Json:
        # Gitea would open an empty pull request, and does not say which branch it misses.
        span = quote(f"{new.base_branch}...{new.branch}")
        difference = await self._client.get_if_allowed(
            f"{self._repo}/compare/{span}?files=false&verification=false", [404]
        )
        if difference is None:
            head = await self._client.get_if_allowed(f"{self._repo}/branches/{quote(new.branch)}", [404])
            raise self._no_branch(new.base_branch if head else new.branch)
        if not difference["total_commits"]:
            raise self._nothing_to_merge(new)
        fields = {"head": new.branch, "base": new.base_branch, "title": new.title, "body": new.body}
        pull: Json = await self._client.write("POST", f"{self._repo}/pulls", fields)
        return pull

    async def _checks(self, sha: str) -> list[Check]:
        return list(map(_check, await self._client.get_all(f"{self._repo}/commits/{sha}/status", "statuses")))

    def _mergeability(self, pull: Json) -> Mergeability:
        if pull.get("draft"):
            return Mergeability.BLOCKED
        return Mergeability.CLEAN if pull["mergeable"] else Mergeability.CONFLICT

    async def _merge(self, path: str, head_sha: str, method: MergeMethod) -> None:
        await self._client.write("POST", path, {"Do": method.value, "head_commit_id": head_sha})


def _from(branch: str, pulls: list[Json]) -> list[Json]:
    return [pull for pull in pulls if pull["head"]["label"] == branch]  # `ref` changes once it is deleted


def _check(status: Json) -> Check:
    state = _CHECK_STATES.get(status["status"], CheckState.PENDING)
    return Check(status["context"], state, status["target_url"] or None, status["description"])

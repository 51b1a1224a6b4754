"""A git host's webhooks. A delivery only says "look again", so a lost, late or repeated one does no harm."""

import hashlib
import secrets
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from uuid import UUID

from sqlalchemy import ColumnElement, func, or_, select
from sqlalchemy.dialects.postgresql import insert

from optio.db import outbox, tickets
from optio.db.database import Transaction
from optio.db.runs import IS_WATCHED
from optio.db.tables import HostDelivery, Repo, Run
from optio.domain import webhooks
from optio.domain.access import Caller
from optio.domain.addresses import GitPlatform, repo_url
from optio.domain.errors import Curable, Incurable, Invalid, Unauthenticated
from optio.domain.templates import look_up
from optio.services.accounts.secrets import Reach
from optio.services.core import Core
from optio.services.pulls import repos


def secret_name(platform: GitPlatform) -> str:
    return f"{platform.name}_WEBHOOK_SECRET"


async def register(core: Core, caller: Caller, repo_id: UUID) -> str:
    """Returns the address to which the host now delivers."""
    if not core.settings.public_url:
        raise Invalid("Set OPTIO_PUBLIC_URL to the address at which the git host reaches Optio.")
    async with core.db.transaction() as tx:
        repo = await repos.get(tx, caller, repo_id, lock=True)
        name = secret_name(repo.git_platform)
        found = await core.secrets.values(tx, Reach(caller.workspace_id, None, repo.repo_url), [name])
        if not (secret := found.get(name)):
            await core.secrets.store(tx, caller, name, repo.repo_url, secret := secrets.token_hex(32))
    # The query keeps apart the hooks of two workspaces that have the same repo.
    url = f"{core.settings.public_url}/api/webhooks/{repo.git_platform}?workspace={caller.workspace_id}"
    try:
        remote = await core.hosts.of_repo(repo, caller.user_id)
        await remote.forge.register_webhook(url, secret)
    except (Curable, Incurable) as error:
        raise Invalid(
            f"The webhook was not registered, which takes admin rights on the repo. {error}"
        ) from None
    return url


async def receive(core: Core, platform: GitPlatform, headers: Mapping[str, str], body: bytes) -> int:
    """Returns how many tasks will look at their pull request."""
    event = webhooks.read_body(body, headers.get("content-type"))
    if not isinstance(page := look_up(event, "repository.html_url"), str):
        return 0  # an App's ping, say
    url = repo_url(page)
    async with core.db.transaction() as tx:
        workspaces = await _signed_for(core, tx, platform, url, headers, body)
        concerned, is_of_issue = _concerned(event), "issue" in event and "pull_request" not in event
        if not (concerned or is_of_issue):
            return 0
        if delivery_id := headers.get("x-github-delivery"):  # Gitea sends this header too
            workspaces = await _first_to(tx, workspaces, delivery_id)
        if is_of_issue and workspaces:
            await tickets.look_again(tx, [repos.lane_of(workspace_id, url) for workspace_id in workspaces])
        if not concerned:
            return 0
        watched = select(Run.id, Run.attempt).where(
            IS_WATCHED, Run.repo_url == url, Run.workspace_id.in_(workspaces), or_(*concerned)
        )
        found = await tx.execute(watched)
        for run_id, attempt in found:
            await outbox.add(tx, run_id, attempt)
    return len(found)


async def _first_to(tx: Transaction, workspaces: list[UUID], delivery_id: str) -> list[UUID]:
    """Those that have not had this delivery. It counts as had only if what it causes is committed too."""
    digest = hashlib.sha256(delivery_id.encode()).digest()
    rows = [{"workspace_id": workspace_id, "id_digest": digest} for workspace_id in sorted(workspaces)]
    stored = insert(HostDelivery).values(rows).on_conflict_do_nothing().returning(HostDelivery.workspace_id)
    return await tx.values(stored)


async def _signed_for(
    core: Core, tx: Transaction, platform: GitPlatform, url: str, headers: Mapping[str, str], body: bytes
) -> list[UUID]:
    """The workspaces that have the repo, and whose secret signed the delivery."""
    added = select(Repo.workspace_id).where(Repo.repo_url == url)
    at_work = select(Run.workspace_id).where(IS_WATCHED, Run.repo_url == url)
    name, signed = secret_name(platform), []
    for (workspace_id,) in await tx.execute(added.union(at_work)):
        if found := await core.secrets.values(tx, Reach(workspace_id, None, url), [name]):
            with suppress(Unauthenticated):
                webhooks.verify(found[name], headers, body)
                signed.append(workspace_id)
    if not signed:
        raise Unauthenticated(
            f"The delivery is not signed with the {name} of a workspace that has this repo."
        )
    return signed


def _concerned(event: Mapping[str, Any]) -> list[ColumnElement[bool]]:
    """Check events go by their commit, since the pull requests that they list may be absent or unrelated."""
    found: list[ColumnElement[bool]] = []
    if type(number := look_up(event, "pull_request.number")) is int and 0 < number < 1 << 31:
        found.append(Run.pr_number == number)
    named = (look_up(event, path) for path in ("check_run.head_sha", "check_suite.head_sha", "sha"))
    if commits := [sha for sha in named if isinstance(sha, str)]:
        found.append(func.jsonb_extract_path_text(Run.pr_memory, "headSha").in_(commits))
    if isinstance(ref := event.get("ref"), str):
        branch = ref.removeprefix("refs/heads/")
        found += [Run.repo_branch == branch, Run.branch == branch]
    return found

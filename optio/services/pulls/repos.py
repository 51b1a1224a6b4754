"""The repos that admins have added."""

from collections.abc import Mapping
from typing import Any
from uuid import UUID

from sqlalchemy import bindparam, delete, select, update
from sqlalchemy.dialects.postgresql import insert

from optio.db import feed, tickets
from optio.db.database import Queries, Transaction
from optio.db.tables import Repo, Run
from optio.domain.access import Caller
from optio.domain.addresses import GITHUB, GitPlatform, RepoAddress
from optio.domain.errors import Conflict, Invalid, NotFound
from optio.domain.repos import RepoSettings
from optio.domain.values import patched

_BY_LANE = select(Repo).where(Repo.lane == bindparam("lane"))


def lane_of(workspace_id: UUID, repo_url: str) -> str:
    return f"{workspace_id} {repo_url}"


def tracker_of(repo: Repo) -> tickets.Tracker:
    return tickets.Tracker(repo.workspace_id, repo.repo_url, repo.git_platform, repo.lane)


async def find(db: Queries, workspace_id: UUID, repo_url: str) -> Repo | None:
    return await db.first(_BY_LANE, lane=lane_of(workspace_id, repo_url))


async def settings_of(db: Queries, run: Run) -> RepoSettings:
    repo = await db.first(_BY_LANE, lane=run.lane)
    return repo.settings if repo else RepoSettings()


async def known_platform(db: Queries, workspace_id: UUID, host_url: str) -> GitPlatform | None:
    on_host = select(Repo.git_platform).where(Repo.workspace_id == workspace_id, Repo.host_url == host_url)
    return GitPlatform.GITHUB if host_url == GITHUB else await db.value(on_host.limit(1))


async def platform_for(
    db: Queries, workspace_id: UUID, address: RepoAddress, given: GitPlatform | None
) -> GitPlatform:
    """Of a repo that is being added."""
    known = await known_platform(db, workspace_id, address.host_url)
    if known and given not in (None, known):
        raise Invalid(f"{address.host_url} is a {known} host, so gitPlatform cannot be {given}.")
    return given or known or GitPlatform.GITHUB


async def trusted_platform(tx: Transaction, workspace_id: UUID, address: RepoAddress) -> GitPlatform:
    """A token goes only to github.com, and to hosts on which an admin has added a repo."""
    if platform := await known_platform(tx, workspace_id, address.host_url):
        return platform
    raise Invalid(
        f"Optio does not know the host {address.host_url}, so it will not send a token there. Check the URL, "
        f"or have an admin run `optio repo add {address.url} --platform github` (or `gitea`)."
    )


async def add(
    db: Queries, caller: Caller, address: RepoAddress, settings: RepoSettings, **columns: Any
) -> Repo:
    repo = await db.first(
        insert(Repo).on_conflict_do_nothing().returning(Repo),
        workspace_id=caller.workspace_id,
        lane=lane_of(caller.workspace_id, address.url),
        repo_url=address.url,
        host_url=address.host_url,
        slots=settings.slots,
        settings=settings,
        **columns,
    )
    if not repo:
        raise Conflict(f"{address.url} has already been added.")
    db.hint(feed.QUEUE, tickets.WATCHES)
    return repo


async def listing(db: Queries, caller: Caller) -> list[Repo]:
    return await db.all(select(Repo).where(Repo.workspace_id == caller.workspace_id).order_by(Repo.repo_url))


async def get(db: Queries, caller: Caller, repo_id: UUID, *, lock: bool = False) -> Repo:
    own = select(Repo).where(Repo.id == repo_id, Repo.workspace_id == caller.workspace_id)
    if not (repo := await db.first(own.with_for_update() if lock else own)):
        raise NotFound("There is no repo with that id.")
    return repo


async def change(
    tx: Transaction, caller: Caller, repo_id: UUID, patch: Mapping[str, Any], **columns: Any
) -> Repo:
    settings = patched((await get(tx, caller, repo_id, lock=True)).settings, patch)
    tx.hint(feed.QUEUE, tickets.WATCHES)
    changed = (
        update(Repo).where(Repo.id == repo_id).values(settings=settings, slots=settings.slots, **columns)
    )
    return await tx.one(changed.returning(Repo))


async def remove(tx: Transaction, caller: Caller, repo_id: UUID) -> None:
    await tx.execute(delete(Repo).where(Repo.id == (await get(tx, caller, repo_id)).id))
    tx.hint(feed.QUEUE)

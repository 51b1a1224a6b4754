"""Repos."""

import asyncio
from typing import Annotated, Any
from uuid import UUID

from pydantic import ConfigDict, Field

from optio.api.requests import Admin, Services, Viewer, router
from optio.db.tables import Repo
from optio.domain.addresses import GitPlatform, parse_repo
from optio.domain.building import Detected, detect
from optio.domain.equipment import UNSUPPORTED
from optio.domain.errors import Curable, Incurable
from optio.domain.repos import RepoSettings
from optio.domain.values import AnyCase, Branch, Instant, Name, Record, RepoUrl
from optio.services.accounts.secrets import Reach
from optio.services.pulls import repos
from optio.services.pulls.hosts import Remote

routes = router("/api/repos", "Repos")

_GUESSING_S = 20


class NewRepo(RepoSettings):
    repo_url: RepoUrl
    git_platform: Annotated[GitPlatform, AnyCase] | None = None
    """By default that of the host's other repos, or else `github`."""
    full_name: Name | None = None
    default_branch: Branch | None = None
    """By default, the host is asked."""
    is_private: bool | None = None


class RepoPatch(Record):
    """Any of a repo's settings, beside these."""

    model_config = ConfigDict(extra="allow")
    default_branch: Branch | None = None


class RepoView(RepoSettings):
    model_config = ConfigDict(extra="allow")
    id: UUID
    repo_url: str
    full_name: str
    git_platform: GitPlatform
    default_branch: str
    is_private: bool
    workspace_id: UUID
    created_at: Instant
    updated_at: Instant


class OneRepo(Record):
    repo: RepoView
    warning: str | None = Field(None, exclude_if=lambda warning: warning is None)
    """Why the host could not confirm the repo."""


class Repos(Record):
    repos: list[RepoView]


class Detection(Record):
    detected: Detected


async def _detect(remote: Remote, branch: str | None) -> Detected:
    await remote.mirror.refresh()
    return detect(await remote.mirror.root_files(branch or (await remote.forge.describe()).default_branch))


def _view(repo: Repo) -> RepoView:
    own = {
        name: getattr(repo, name) for name in RepoView.model_fields.keys() - RepoSettings.model_fields.keys()
    }
    return RepoView(
        **UNSUPPORTED | vars(repo.settings) | own | {"default_branch": repo.default_branch or "main"},
        effectiveReviewAgentType=repo.settings.effective_review_agent_type,
        effectiveReviewModel=repo.settings.effective_review_model,
    )


@routes.post("", status_code=201)
async def add(core: Services, caller: Admin, new: NewRepo) -> OneRepo:
    """Add a repo. From then on its host may be sent the platform's token."""
    address, facts, warning = parse_repo(new.repo_url), None, None
    platform = await repos.platform_for(core.db, caller.workspace_id, address, new.git_platform)
    try:
        remote = await core.hosts.open(Reach(caller.workspace_id, caller.user_id, new.repo_url), platform)
        facts = await remote.forge.describe()
        if "image_preset" not in new.model_fields_set and not new.image:
            async with asyncio.timeout(_GUESSING_S):
                detected = await _detect(remote, new.default_branch or facts.default_branch)
            new.image_preset = detected.image_preset
    except TimeoutError:
        warning = "The repo took too long to fetch, so its imagePreset was not guessed. Set it if need be."
    except (Curable, Incurable) as error:
        warning = str(error)
    columns: dict[str, Any] = {
        "git_platform": platform,
        "full_name": new.full_name or address.full_name,
        "default_branch": new.default_branch or (facts and facts.default_branch),
        "is_private": facts.is_private if facts else bool(new.is_private),
    }
    repo = await repos.add(core.db, caller, address, RepoSettings.model_validate(new.model_dump()), **columns)
    return OneRepo(repo=_view(repo), warning=warning)


@routes.get("")
async def listing(core: Services, caller: Viewer) -> Repos:
    return Repos(repos=[_view(repo) for repo in await repos.listing(core.db, caller)])


@routes.get("/{repo_id}")
async def read(core: Services, caller: Viewer, repo_id: UUID) -> OneRepo:
    return OneRepo(repo=_view(await repos.get(core.db, caller, repo_id)))


@routes.patch("/{repo_id}")
async def change(core: Services, caller: Admin, repo_id: UUID, patch: RepoPatch) -> OneRepo:
    """A change applies from each task's next turn, or its next look at its pull request."""
    columns = {"default_branch": patch.default_branch} if "default_branch" in patch.model_fields_set else {}
    async with core.db.transaction() as tx:
        return OneRepo(
            repo=_view(await repos.change(tx, caller, repo_id, patch.model_extra or {}, **columns))
        )


@routes.post("/{repo_id}/detect")
async def guess_preset(core: Services, caller: Admin, repo_id: UUID) -> Detection:
    """Guess `imagePreset` from the files at the root of the default branch, and save it."""
    repo = await repos.get(core.db, caller, repo_id)
    detected = await _detect(await core.hosts.of_repo(repo, caller.user_id), repo.default_branch)
    async with core.db.transaction() as tx:
        await repos.change(tx, caller, repo_id, {"imagePreset": detected.image_preset})
    return Detection(detected=detected)


@routes.delete("/{repo_id}", status_code=204)
async def remove(core: Services, caller: Admin, repo_id: UUID) -> None:
    """Its tasks are kept."""
    async with core.db.transaction() as tx:
        await repos.remove(tx, caller, repo_id)

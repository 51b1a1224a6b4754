"""Checks everything that a workspace's tasks depend on, and says how to fix what fails."""

import asyncio
from collections.abc import Awaitable

from optio.db.tables import Repo, Secret
from optio.domain.access import Caller
from optio.domain.addresses import GitPlatform
from optio.domain.agents import Provider
from optio.domain.definitions import DefinitionSettings, DefinitionType, Standalone
from optio.domain.equipment import Grants
from optio.domain.errors import Curable, Incurable
from optio.domain.repos import RepoSettings, TaskOptions, repo_recipe
from optio.domain.secrets import GLOBAL, USER
from optio.domain.values import Record
from optio.services.accounts.credentials import try_model_key
from optio.services.accounts.secrets import Reach
from optio.services.automation import definitions
from optio.services.core import Core
from optio.services.execution import pool
from optio.services.pulls import repos

_AT_ONCE = 8


class Finding(Record):
    subject: str
    ok: bool
    detail: str


async def examine(core: Core, caller: Caller) -> list[Finding]:
    added, is_ready = await repos.listing(core.db, caller), await pool.has_ready_sandbox(core.db)
    stored = await core.secrets.listing(core.db, caller, None)
    defined = [task for kind in DefinitionType for task in await definitions.listing(core.db, caller, kind)]
    checks = {"Workers": _workers(is_ready)}
    providers = {provider.key_name: provider for provider in Provider}
    # The other tokens are tried with their repos. One on github.com need never be added.
    hosts = {each.token_name: each for each in set(GitPlatform) - {repo.git_platform for repo in added}}
    for secret in stored:
        subject = secret.name if secret.scope == GLOBAL else f"{secret.name} ({secret.scope})"
        if secret.name in providers:
            checks[subject] = _model_key(core, providers[secret.name], secret)
        elif secret.name in hosts:
            checks[subject] = _host_token(core, caller, hosts[secret.name], secret)
    checks |= {repo.repo_url: _repo(core, caller, repo) for repo in added}
    settings_of = {repo.repo_url: repo.settings for repo in added}
    for task in defined:
        if task.settings.enabled:
            checks[f"Task {task.name} ({task.type})"] = _definition(core, caller, task.settings, settings_of)
    room = asyncio.Semaphore(_AT_ONCE)

    async def finding(subject: str, check: Awaitable[str]) -> Finding:
        try:
            async with room:
                return Finding(subject=subject, ok=True, detail=await check)
        except (Curable, Incurable) as error:
            return Finding(subject=subject, ok=False, detail=str(error))

    return await asyncio.gather(*map(finding, checks, checks.values()))


async def _workers(is_ready: bool) -> str:
    if not is_ready:
        raise Curable("No worker has a sandbox ready. Start `optio worker`, or read its log for the reason.")
    return "A sandbox is ready."


async def _model_key(core: Core, provider: Provider, secret: Secret) -> str:
    is_confirmed = await try_model_key(core.settings, provider, core.secrets.open(secret))
    return (
        "The provider accepts it." if is_confirmed else "It is set, but the provider gave no verdict on it."
    )


async def _host_token(core: Core, caller: Caller, platform: GitPlatform, secret: Secret) -> str:
    repo_url = None if secret.scope in (GLOBAL, USER) else secret.scope
    is_confirmed = await core.hosts.try_token(caller, platform, core.secrets.open(secret), repo_url)
    return "The host accepts it." if is_confirmed else "It is set. Add a repo to have it tried."


async def _repo(core: Core, caller: Caller, repo: Repo) -> str:
    reach, settings = Reach(caller.workspace_id, caller.user_id, repo.repo_url), repo.settings
    remote = await core.hosts.open(reach, repo.git_platform)
    facts = await remote.forge.describe()
    recipe = repo_recipe(settings.default_agent_type, settings, TaskOptions(), Grants())
    await core.secrets.for_turn(core.db, reach, recipe)
    return f"The host shows it to Optio. Its default branch is {facts.default_branch}."


async def _definition(
    core: Core, caller: Caller, task: DefinitionSettings, settings_of: dict[str, RepoSettings]
) -> str:
    if isinstance(task, Standalone):
        await core.secrets.for_turn(core.db, Reach(caller.workspace_id, caller.user_id, None), task.recipe)
    else:
        for url in task.repos:
            repo = settings_of.get(url, RepoSettings())
            recipe = repo_recipe(task.agent_type or repo.default_agent_type, repo, task.options, task)
            await core.secrets.for_turn(core.db, Reach(caller.workspace_id, caller.user_id, url), recipe)
    return "Its secrets are set."

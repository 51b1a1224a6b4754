"""Checks everything that a workspace's tasks depend on, and says how to fix what fails."""

import asyncio
from collections.abc import Awaitable

from optio.db.tables import Repo
from optio.domain.access import Caller
from optio.domain.agents import Provider
from optio.domain.definitions import DefinitionType
from optio.domain.equipment import Grants
from optio.domain.errors import Curable, Incurable
from optio.domain.mcp import secrets_named
from optio.domain.values import Record
from optio.services.accounts import secrets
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
    everywhere = Reach(caller.workspace_id, caller.user_id, None)
    async with core.db.autocommit() as tx:
        added, is_ready = await repos.listing(tx, caller), await pool.has_ready_sandbox(tx)
        keys = await core.secrets.values(tx, everywhere, [provider.key_name for provider in Provider])
        standalones = await definitions.listing(tx, caller, DefinitionType.STANDALONE)
    checks = {"Workers": _workers(core, is_ready)}
    for provider in Provider:
        if key := keys.get(provider.key_name):
            checks[provider.key_name] = _model_key(core, provider, key)
    checks |= {repo.repo_url: _repo(core, caller, repo) for repo in added}
    for task in standalones:
        if task.settings.has_grants:
            checks[f"Task {task.name}"] = _grants(core, everywhere, task.settings)
    room = asyncio.Semaphore(_AT_ONCE)

    async def finding(subject: str, check: Awaitable[str]) -> Finding:
        try:
            async with room:
                return Finding(subject=subject, ok=True, detail=await check)
        except (Curable, Incurable) as error:
            return Finding(subject=subject, ok=False, detail=str(error))

    return await asyncio.gather(*map(finding, checks, checks.values()))


async def _workers(core: Core, is_ready: bool) -> str:
    if not is_ready:
        raise Curable("No worker has a sandbox ready. Start `optio worker`, or read its log for the reason.")
    return "A sandbox is ready."


async def _model_key(core: Core, provider: Provider, key: str) -> str:
    is_confirmed = await try_model_key(core.settings, provider, key)
    return (
        "The provider accepts it." if is_confirmed else "It is set, but the provider gave no verdict on it."
    )


async def _repo(core: Core, caller: Caller, repo: Repo) -> str:
    reach = Reach(caller.workspace_id, caller.user_id, repo.repo_url)
    remote = await core.hosts.open(reach, repo.git_platform)
    facts = await remote.forge.describe()
    await _grants(core, reach, repo.settings)
    return f"The host shows it to Optio. Its default branch is {facts.default_branch}."


async def _grants(core: Core, reach: Reach, grants: Grants) -> str:
    names = {*grants.secrets, *secrets_named(grants.mcp_servers)}
    async with core.db.autocommit() as tx:
        unset = names - (await secrets.resolve(tx, reach, names)).keys()
    if unset:
        raise secrets.missing(min(unset))
    return "Its secrets are set."

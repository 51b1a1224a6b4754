"""Trying a credential against its service, so that a typo shows when it is stored."""

import asyncio

import aiohttp

from optio.domain.access import Caller
from optio.domain.addresses import GitPlatform
from optio.domain.errors import Curable, Incurable
from optio.domain.secrets import GLOBAL, USER
from optio.domain.values import Record
from optio.services.core import Core

_PATIENCE_S = 5


class Validation(Record):
    valid: bool
    error: str | None = None


async def validate(core: Core, caller: Caller, name: str, scope: str, value: str) -> Validation | None:
    """None if there is no service to ask, or it gives no verdict."""
    platform = next((platform for platform in GitPlatform if platform.token_name == name), None)
    try:
        async with asyncio.timeout(_PATIENCE_S):
            if platform:
                repo_url = None if scope in (GLOBAL, USER) else scope
                is_confirmed = await core.hosts.try_token(caller, platform, value, repo_url)
            else:
                is_confirmed = name == "ANTHROPIC_API_KEY" and await _try_anthropic(
                    core.settings.anthropic_url, value
                )
    except Incurable as error:
        return Validation(valid=False, error=str(error))
    except (Curable, TimeoutError, aiohttp.ClientError, ValueError):
        return None
    return Validation(valid=True) if is_confirmed else None


async def _try_anthropic(url: str, key: str) -> bool:
    headers = {"x-api-key": key, "anthropic-version": "2023-06-01"}
    async with (
        aiohttp.ClientSession(trust_env=True) as http,
        http.get(f"{url}/v1/models?limit=1", headers=headers, allow_redirects=False) as reply,
    ):
        if reply.status == 401:
            raise Incurable("Anthropic rejected this key.")
        return reply.status == 200

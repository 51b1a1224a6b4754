"""Trying a credential against its service, so that a typo shows before a task meets it."""

import asyncio

import aiohttp

from optio.domain.access import Caller
from optio.domain.addresses import GitPlatform
from optio.domain.agents import Provider
from optio.domain.errors import Curable, Incurable
from optio.domain.secrets import GLOBAL, USER, rejected
from optio.domain.values import Record
from optio.kit import outbound
from optio.services.core import Core
from optio.settings import Settings

PATIENCE_S = 5
_MODEL_LISTS = {
    Provider.ANTHROPIC: "/v1/models",
    Provider.OPENAI: "/models",
    Provider.GEMINI: "/v1beta/models",
}


class Validation(Record):
    valid: bool
    error: str | None = None


async def validate(core: Core, caller: Caller, name: str, scope: str, value: str) -> Validation | None:
    """None if there is no service to ask, or it gives no verdict."""
    platform = next((platform for platform in GitPlatform if platform.token_name == name), None)
    provider = next((provider for provider in Provider if provider.key_name == name), None)
    try:
        async with asyncio.timeout(PATIENCE_S):
            if platform:
                repo_url = None if scope in (GLOBAL, USER) else scope
                is_confirmed = await core.hosts.try_token(caller, platform, value, repo_url)
            else:
                is_confirmed = provider is not None and await try_model_key(core.settings, provider, value)
    except Incurable as error:
        return Validation(valid=False, error=str(error))
    except (Curable, TimeoutError):
        return None
    return Validation(valid=True) if is_confirmed else None


async def try_model_key(settings: Settings, provider: Provider, key: str) -> bool:
    """Lists the models, which costs nothing. False if the address has no such list."""
    url = settings.url_of(provider) + _MODEL_LISTS[provider]
    headers = provider.headers_for(key)
    if provider is Provider.ANTHROPIC:
        headers["anthropic-version"] = "2023-06-01"
    try:
        async with (
            outbound.session(aiohttp.ClientTimeout(PATIENCE_S)) as http,
            http.get(url, headers=headers, allow_redirects=False) as reply,
        ):
            if reply.status == 401 or b"API_KEY_INVALID" in await reply.content.read(10_000):
                raise Incurable(rejected(reply.url.host or provider, provider.key_name))
            return reply.status == 200
    except (aiohttp.ClientError, TimeoutError, ValueError):
        raise Curable(
            f"Could not reach {url}. Check the network, and OPTIO_{provider.upper()}_URL."
        ) from None

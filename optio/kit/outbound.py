"""HTTP calls to other machines."""

from typing import Any
from urllib.request import getproxies, proxy_bypass

import aiohttp
from yarl import URL


def session(timeout: aiohttp.ClientTimeout, **options: Any) -> aiohttp.ClientSession:
    """It obeys the environment's proxy, and sends only the credentials that a call is given."""
    return aiohttp.ClientSession(
        timeout=timeout, cookie_jar=aiohttp.DummyCookieJar(), middlewares=[_through_proxy], **options
    )


async def _through_proxy(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """aiohttp's own `trust_env` would also read ~/.netrc, and send the login that it finds there."""
    url, proxy = request.url, getproxies().get(request.url.scheme)
    if proxy and not request.proxy and not proxy_bypass(f"{url.host}:{url.port}"):
        _use_proxy(request, URL(proxy if "://" in proxy else f"http://{proxy}"))
    return await send(request)


def _use_proxy(request: aiohttp.ClientRequest, proxy: URL) -> None:
    """Its login leaves the URL, which aiohttp quotes in errors that agents and viewers read."""
    login = {}
    if proxy.user or proxy.password:
        login["Proxy-Authorization"] = aiohttp.encode_basic_auth(proxy.user or "", proxy.password or "")
    if request.is_ssl():
        request.update_proxy(proxy.with_user(None), None, login)  # for the CONNECT alone
    else:
        request.update_proxy(proxy.with_user(None), None, None)
        request.headers.update(login)

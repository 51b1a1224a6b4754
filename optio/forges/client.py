"""Calls a git host's REST API: conditional reads, paging, redirects, and errors that say what to do.

Nothing here tries again. A write whose answer was lost may have happened, and only its caller can find out.
"""

import math
import re
from collections.abc import AsyncIterator, Container, Hashable
from dataclasses import dataclass, field
from typing import Any, Protocol
from urllib.parse import urlencode, urljoin, urlsplit

from optio.domain.encoding import Json, from_json
from optio.domain.errors import Curable, Incurable
from optio.forges.quota import Pauses, ReplyCache, note_remaining
from optio.forges.replies import Reply

TIMEOUT_SECONDS = 30
MAX_PAGES = 50
MAX_REDIRECTS = 3
MAX_REASON_CHARS = 500

_NEXT_QUERY = re.compile(r'<[^?>]*\?([^>]*)>; *rel="next"')


class Refusal(Incurable):
    """The host answered with a 4xx. Callers catch the statuses that they know more about."""

    def __init__(self, message: str, status: int, reason: str) -> None:
        super().__init__(message)
        self.status = status
        self.reason = reason


@dataclass(frozen=True)
class Credential:
    api_url: str
    secret_name: str
    token: str = field(repr=False)
    installation: int | None = None

    @property
    def account(self) -> Hashable:
        """Whose quota it spends. An App's tokens, one for each repo and hour, share their installation's."""
        return self.api_url, self.installation or self.token


class Service(Protocol):
    """One kind of git host, and the connections to all hosts of that kind."""

    name: str
    page_size: int
    page_size_parameter: str
    permissions: str
    """What a token needs, in the host's own words."""

    def api_url(self, host_url: str) -> str: ...

    async def send(
        self, credential: Credential, method: str, url: str, headers: dict[str, str], body: Json | None
    ) -> Reply:
        """Send once. Raises `OSError` if no answer came."""

    async def close(self) -> None: ...


class Client:
    def __init__(self, service: Service, credential: Credential, cache: ReplyCache, pauses: Pauses) -> None:
        self.service = service
        self.credential = credential
        self._cache = cache
        self._pauses = pauses

    async def validate_token(self) -> None:
        try:
            await self.get("/user")
        except Refusal as refusal:
            # The host knows this token, which may read repos but no profile: Gitea's, or an App's.
            if not (refusal.status == 403 and re.search("required scope|by integration", refusal.reason)):
                raise

    async def get(self, path: str, **query: str | int) -> Any:
        return self._parse(await self._read(f"{path}?{urlencode(query)}" if query else path))

    async def get_if_allowed(self, path: str, absent: Container[int] = (403, 404)) -> Any | None:
        try:
            return await self.get(path)
        except Refusal as refusal:
            if refusal.status in absent:
                return None
            raise

    async def get_all_if_allowed(
        self, path: str, within: str | None = None, **query: str | int
    ) -> list[Json]:
        try:
            return await self.get_all(path, within, **query)
        except Refusal as refusal:
            if refusal.status in (403, 404):
                return []
            raise

    async def get_all(self, path: str, within: str | None = None, **query: str | int) -> list[Json]:
        """Every item of a list, which is either the whole answer or its field `within`."""
        return [item async for page in self.pages(path, within, **query) for item in page]

    async def pages(
        self, path: str, within: str | None = None, **query: str | int
    ) -> AsyncIterator[list[Json]]:
        size, count, link = self.service.page_size, 0, None
        query[self.service.page_size_parameter] = size
        for number in range(1, MAX_PAGES + 1):
            # A link may hold a cursor. Only its query is taken, since the token follows no other address.
            reply = await self._read(f"{path}?{link[1] if link else urlencode(query | {'page': number})}")
            link = _NEXT_QUERY.search(reply.headers.get("link", ""))
            answer = self._parse(reply)
            page = (answer[within] if within else answer) or []
            count += len(page)
            yield page
            has_more = (
                link
                or len(page) >= size  # a full page keeps its ETag when another is added after it
                or (page and count < (reply.number("x-total-count") or 0))  # Gitea omits some links
            )
            if not has_more:
                return
        raise Incurable(
            f"{self.service.name} lists more than {count} entries at {path}, which is all that Optio "
            "reads. Handle this one by hand."
        )

    async def locate(self, path: str) -> str | None:
        """The address of a download, to which the host points."""
        reply = await self._send("GET", self.credential.api_url + path, {}, None)
        return reply.headers.get("location") if reply.status == 302 else None

    async def write(self, method: str, path: str, body: Json | None = None) -> Any:
        reply = await self._call(method, path, {}, body)
        return self._parse(reply) if reply.body else None

    async def _read(self, target: str) -> Reply:
        known = self._cache.get(key := (self.credential.account, target))
        reply = await self._call("GET", target, {"If-None-Match": known.headers["etag"]} if known else {})
        if known and reply.status == 304:
            return known
        if "etag" in reply.headers:
            self._cache.put(key, reply)
        return reply

    async def _call(
        self, method: str, target: str, headers: dict[str, str], body: Json | None = None
    ) -> Reply:
        url = self.credential.api_url + target
        for _ in range(MAX_REDIRECTS + 1):
            reply = await self._send(method, url, headers, body)
            if reply.status < 300 or reply.status == 304:
                return reply
            if reply.status >= 400:
                raise self._error(reply, target.partition("?")[0])
            # A renamed repo. Nothing was done yet, so even a write is safe to send again.
            url = urljoin(url, reply.headers.get("location", ""))
            if reply.status not in (301, 302, 307, 308) or not url.startswith(f"{self.credential.api_url}/"):
                break
        raise redirected(self.credential)

    async def _send(self, method: str, url: str, headers: dict[str, str], body: Json | None) -> Reply:
        name, secret = self.service.name, self.credential.secret_name
        if not re.fullmatch(r"[!-~]+", self.credential.token):  # a library's own complaint would quote it
            raise Incurable(f"{secret} is empty, or holds characters that no token has. {self._replace_it}")
        if not self._pauses.remaining(self.credential.account):
            try:
                reply = await self.service.send(self.credential, method, url, headers, body)
            except OSError as error:
                host, cause = urlsplit(url).netloc, self._quote(str(error) or "timed out")
                raise Curable(
                    f"No answer from {name} at {host} ({cause}). Check the address and the network."
                ) from error
            note_remaining(urlsplit(url).netloc, secret, reply)
            if not self._pauses.note(self.credential.account, reply):
                return reply
        wait = self._pauses.remaining(self.credential.account)
        raise Curable(
            f"{name} has rate-limited {secret}. Try again in {math.ceil(wait)} s.", retry_after=wait
        )

    def _error(self, reply: Reply, path: str) -> Curable | Refusal:
        name, secret, reason = self.service.name, self.credential.secret_name, self._quote(reply.reason)
        if reply.status >= 500 or reply.status == 408:
            return Curable(
                f"{name} failed with status {reply.status} ({reason}). Try again later.",
                retry_after=reply.number("retry-after"),
            )
        message = {
            401: f"{name} rejected {secret}. {self._replace_it}",
            403: f"{name} denied {secret} access to {path} ({reason}). It needs {self.service.permissions}.",
            404: f"{name} has no {path}, or {secret} cannot see it. Check the URL and the token's access.",
        }.get(reply.status, f"{name} refused a call to {path}: {reason}.")
        return Refusal(message, reply.status, reason)

    def _parse(self, reply: Reply) -> Any:
        try:
            return from_json(reply.body)
        except ValueError:
            raise Incurable(
                f"{self.credential.api_url} did not answer as {self.service.name} does. "
                "Check the repo's URL and its gitPlatform."
            ) from None

    def _quote(self, outside_text: str) -> str:
        return outside_text.replace(self.credential.token, "[redacted]")[:MAX_REASON_CHARS]

    @property
    def _replace_it(self) -> str:
        return f"Store a new one with `optio secret set {self.credential.secret_name}`."


def redirected(credential: Credential) -> Incurable:
    return Incurable(
        f"{credential.api_url} redirects elsewhere, and Optio sends {credential.secret_name} to no other "
        "address. Add the repo by its current URL."
    )

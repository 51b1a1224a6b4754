"""Git LFS. The host's links and their credentials reach a sandbox only sealed, for this gateway to follow."""

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cached_property
from typing import Literal

import aiohttp
from aiohttp import web
from pydantic import BaseModel, Field, ValidationError
from yarl import URL

from optio.domain.encoding import Json
from optio.domain.errors import Curable, Forbidden, Invalid
from optio.domain.text import cut
from optio.forges.mirror import Mirror
from optio.forges.replies import Reply
from optio.gateway.git import GitRoutes
from optio.gateway.upstream import only, relay
from optio.kit import outbound
from optio.services.accounts.vault import Vault
from optio.services.execution.passes import Pass

_JSON = "application/vnd.git-lfs+json"
_SEALED = "Optio-Transfer"
_PASSED_ON = ("accept", "content-type", "user-agent")  # a host may verify uploads only for clients it knows
_METHODS = {"download": "GET", "upload": "PUT", "verify": "POST"}


class _Object(BaseModel):
    oid: str = Field(pattern="^[0-9a-f]{64}$")
    size: int = Field(ge=0)


class _Batch(BaseModel):
    operation: Literal["download", "upload"]
    objects: list[_Object] = Field(max_length=1000)


class LfsRoutes:
    def __init__(self, git: GitRoutes, vault: Vault) -> None:
        self._git, self._vault = git, vault

    async def batch(self, request: web.Request, holder: Pass) -> web.StreamResponse:
        try:
            batch = _Batch.model_validate_json(await request.read())
        except ValidationError:
            raise Invalid("That is not an LFS batch that the gateway can read.") from None
        mirror = await self._git.mirror(request, holder, to_write=batch.operation == "upload")
        headers = only(_PASSED_ON, request.headers) | {"authorization": mirror.authorization}
        wish = batch.model_dump() | {"transfers": ["basic"]}
        if batch.operation == "upload":
            wish["ref"] = {"name": f"refs/heads/{holder.run.branch}"}
        url = f"{mirror.url}.git/info/lfs/objects/batch"
        async with self._ask("POST", url, headers, json.dumps(wish)) as answer:
            if answer.status != 200:
                return _refusal(Reply(answer.status, {}, await answer.read()), mirror)
            objects = (await answer.json(content_type=None))["objects"]
        offers = [self._offer(request, holder, each, mirror) for each in objects]
        return web.json_response({"objects": offers}, content_type=_JSON)

    async def transfer(self, request: web.Request, holder: Pass) -> web.StreamResponse:
        link = self._vault.open_json(request.headers.get(_SEALED, ""), "lfs", holder.turn.id, request.method)
        if not link:
            raise Forbidden("The gateway did not offer this transfer to this turn.")
        url, headers = link
        if "transfer-encoding" not in headers:
            headers = only(("content-length",), request.headers) | headers
        headers = only(_PASSED_ON, request.headers) | headers
        headers.pop("transfer-encoding", None)  # aiohttp sets it, for a body of no stated length
        body = request.content if request.body_exists else None
        async with self._ask(request.method, url, headers, body) as answer:
            if answer.status >= 300:  # a store's complaint may quote the signed link
                return web.Response(status=answer.status)
            return await relay(request, answer, ("content-type",))

    async def close(self) -> None:
        await self._http.close()

    def _offer(self, request: web.Request, holder: Pass, given: Json, mirror: Mirror) -> Json:
        actions = {}
        for name, action in (given.get("actions") or {}).items():
            headers = {key.lower(): value for key, value in (action.get("header") or {}).items()}
            if action["href"].lower().startswith(f"{mirror.url}.git/"):
                headers.setdefault("authorization", mirror.authorization)
            sealed = self._vault.seal_json(
                [action["href"], headers], "lfs", holder.turn.id, _METHODS.get(name)
            )
            actions[name] = {key: action[key] for key in ("expires_in", "expires_at") if key in action} | {
                "href": f"http://{request.host}/lfs/{given['oid']}",
                "header": {_SEALED: sealed},
            }
        kept = {key: given[key] for key in ("oid", "size", "error") if key in given}
        return kept | {"authenticated": True} | ({"actions": actions} if actions else {})

    @cached_property
    def _http(self) -> aiohttp.ClientSession:
        return outbound.session(aiohttp.ClientTimeout(sock_connect=30, sock_read=300))

    @asynccontextmanager
    async def _ask(
        self, method: str, url: str, headers: dict[str, str], body: str | aiohttp.StreamReader | None
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Only a download is redirected. aiohttp then drops `Authorization` if the origin changes."""
        try:
            async with self._http.request(
                method,
                URL(url, encoded=True),  # or a signature might no longer match
                headers=headers,
                data=body,
                allow_redirects=method == "GET",
            ) as answer:
                yield answer
        except (aiohttp.ClientError, TimeoutError) as error:  # whose text may hold the signed link
            raise Curable(f"Optio could not reach the host's LFS store ({type(error).__name__}).") from None


def _refusal(reply: Reply, mirror: Mirror) -> web.Response:
    """With the host's reason, since a spent LFS budget otherwise looks like a missing permission."""
    reason = cut(reply.reason.replace(mirror.token, "[redacted]"), 500)
    return web.json_response(
        {"message": f"The host refused LFS for {mirror.url}: {reason}."},
        status=max(reply.status, 403),  # on a 401, git-lfs would look for credentials of its own
        content_type=_JSON,
    )

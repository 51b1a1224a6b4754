"""The sample repo on the embedded Gitea."""

import base64
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import aiohttp

from optio.domain.errors import Curable
from optio.server.demo import sample
from optio.server.embedded import Gitea


class SampleRepo:
    def __init__(self, http: aiohttp.ClientSession, full_name: str, url: str) -> None:
        self._http = http
        self._path = f"repos/{full_name}"
        self.url = url

    async def add_files(self, files: dict[str, str]) -> None:
        changes = [
            {"operation": "create", "path": path, "content": base64.b64encode(text.encode()).decode()}
            for path, text in files.items()
        ]
        await _call(self._http, "POST", f"{self._path}/contents", {"message": "Add median", "files": changes})

    async def open_heads(self) -> set[str]:
        pulls = await _call(self._http, "GET", f"{self._path}/pulls?state=open")
        return {pull["head"]["sha"] for pull in pulls}

    async def archive(self, commit: str) -> bytes:
        """The commit's files as a tar.gz, in one top folder."""
        async with self._http.get(f"{self._path}/archive/{commit}.tar.gz") as reply:
            return await reply.read()

    async def set_status(self, commit: str, state: str, description: str) -> None:
        status = {"context": "tests", "state": state, "description": description}
        await _call(self._http, "POST", f"{self._path}/statuses/{commit}", status)


@asynccontextmanager
async def sample_repo(gitea: Gitea) -> AsyncIterator[SampleRepo]:
    """A new one each time, since a kept data folder holds earlier ones with their bug fixed."""
    async with aiohttp.ClientSession(
        f"{gitea.url}/api/v1/", headers={"Authorization": f"token {gitea.token}"}, raise_for_status=_explain
    ) as http:
        async with http.get("user/repos") as listing:
            earlier = int(listing.headers["X-Total-Count"])
        name = f"stats-{earlier + 1}" if earlier else "stats"
        made = await _call(http, "POST", "user/repos", {"name": name, "default_branch": "main"})
        repo = SampleRepo(http, made["full_name"], made["html_url"])
        await repo.add_files(sample.FILES)
        yield repo


async def _call(http: aiohttp.ClientSession, method: str, path: str, body: object = None) -> Any:
    async with http.request(method, path, json=body) as reply:
        return await reply.json()


async def _explain(reply: aiohttp.ClientResponse) -> None:
    if not reply.ok:
        raise Curable(f"The demo's Gitea gave {reply.status} for {reply.url.path}: {await reply.text()}")

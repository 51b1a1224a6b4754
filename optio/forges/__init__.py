"""Git hosts."""

from functools import partial

from optio.domain.addresses import GitPlatform, RepoAddress
from optio.forges.base import Forge
from optio.forges.client import Client, Credential, Service
from optio.forges.gitea import Gitea, GiteaForge
from optio.forges.github import GitHub, GitHubForge
from optio.forges.github_app import AppTokens, GitHubApp
from optio.forges.quota import Pauses, ReplyCache

__all__ = ["Forges"]

_KINDS: dict[GitPlatform, type[Forge]] = {GitPlatform.GITHUB: GitHubForge, GitPlatform.GITEA: GiteaForge}


class Forges:
    """Owns what outlasts a step: connections, cached answers, and the pauses that hosts asked for."""

    def __init__(self) -> None:
        self._services: dict[GitPlatform, Service] = {
            GitPlatform.GITHUB: GitHub(),
            GitPlatform.GITEA: Gitea(),
        }
        self._cache = ReplyCache()
        self._pauses = Pauses()
        self._app_tokens = AppTokens(partial(self._connect, GitPlatform.GITHUB))

    def open(self, platform: GitPlatform, address: RepoAddress, token: str) -> Forge:
        return _KINDS[platform](self._with_token(platform, address.host_url, token), address)

    async def open_as_app(self, address: RepoAddress, app: GitHubApp) -> Forge:
        api_url = self._services[GitPlatform.GITHUB].api_url(address.host_url)
        return GitHubForge(await self._app_tokens.client(app, api_url, address), address)

    async def validate_token(self, platform: GitPlatform, host_url: str, token: str) -> None:
        await self._with_token(platform, host_url, token).validate_token()

    async def close(self) -> None:
        for service in self._services.values():
            await service.close()

    def _with_token(self, platform: GitPlatform, host_url: str, token: str) -> Client:
        api_url = self._services[platform].api_url(host_url.rstrip("/"))
        return self._connect(platform, Credential(api_url, platform.token_name, token.strip()))

    def _connect(self, platform: GitPlatform, credential: Credential) -> Client:
        return Client(self._services[platform], credential, self._cache, self._pauses)

"""Git hosts."""

from optio.domain.addresses import GitPlatform, RepoAddress
from optio.forges.base import Forge
from optio.forges.client import Client, Credential, Service
from optio.forges.gitea import Gitea
from optio.forges.github import GitHub
from optio.forges.github_app import APP_KEY, App, AppTokens
from optio.forges.quota import Pauses, ReplyCache

__all__ = ["Forges"]


class Forges:
    """Owns what outlasts a step: connections, cached answers, and the pauses that hosts asked for."""

    def __init__(self) -> None:
        self._services: dict[GitPlatform, Service] = {
            GitPlatform.GITHUB: GitHub(),
            GitPlatform.GITEA: Gitea(),
        }
        self._cache = ReplyCache()
        self._pauses = Pauses()
        self._app_tokens = AppTokens()

    def open(self, platform: GitPlatform, address: RepoAddress, token: str) -> Forge:
        return self._services[platform].forge(self._client(platform, address.host_url, token), address)

    async def open_as_app(self, address: RepoAddress, app: App) -> Forge:
        def connect(token: str) -> Client:
            return self._client(GitPlatform.GITHUB, address.host_url, token, APP_KEY)

        client = connect(await self._app_tokens.get(app, address, connect))
        return client.service.forge(client, address)

    async def validate_token(self, platform: GitPlatform, host_url: str, token: str) -> None:
        await self._client(platform, host_url, token).validate_token()

    async def close(self) -> None:
        for service in self._services.values():
            await service.close()

    def _client(self, platform: GitPlatform, host_url: str, token: str, secret: str | None = None) -> Client:
        service = self._services[platform]
        credential = Credential(
            service.api_url(host_url.rstrip("/")), secret or platform.token_name, token.strip()
        )
        return Client(service, credential, self._cache, self._pauses)

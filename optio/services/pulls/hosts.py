"""Reaching a repo on its host, with the token that applies."""

import hashlib
from dataclasses import dataclass
from uuid import UUID

from optio.db.database import Database, Queries
from optio.db.tables import Repo, Run
from optio.domain.access import Caller
from optio.domain.addresses import GITHUB, GitPlatform, RepoAddress, parse_repo
from optio.domain.secrets import GLOBAL, USER
from optio.forges import Forges
from optio.forges.base import Forge
from optio.forges.github_app import APP_ID, APP_KEY, GitHubApp
from optio.forges.mirror import Mirror
from optio.services.accounts.secrets import Reach, Secrets, missing, resolve
from optio.services.pulls import repos
from optio.settings import Settings


@dataclass(frozen=True)
class Remote:
    address: RepoAddress
    forge: Forge
    mirror: Mirror


class Hosts:
    def __init__(self, db: Database, secrets: Secrets, forges: Forges, settings: Settings) -> None:
        self._db, self._secrets, self._forges, self._settings = db, secrets, forges, settings

    async def of(self, run: Run) -> Remote:
        assert run.git_platform
        return await self.open(Reach.of(run), run.git_platform)

    async def of_repo(self, repo: Repo, user_id: UUID | None) -> Remote:
        return await self.open(Reach(repo.workspace_id, user_id, repo.repo_url), repo.git_platform)

    async def open(self, reach: Reach, platform: GitPlatform) -> Remote:
        assert reach.repo_url
        key = await self._key(self._db, reach, platform)
        address = parse_repo(reach.repo_url)
        if isinstance(key, GitHubApp):
            forge = await self._forges.open_as_app(address, key)
        else:
            forge = self._forges.open(platform, address, key)
        name = hashlib.sha256(repos.lane_of(reach.workspace_id, address.url).encode()).hexdigest()[:24]
        folder = self._settings.data_dir / "git" / f"{name}.git"
        timeout_s = self._settings.repo_init_timeout_ms / 1000
        return Remote(address, forge, Mirror(folder, address.url, platform, forge.git_token, timeout_s))

    async def _key(self, db: Queries, reach: Reach, platform: GitPlatform) -> GitHubApp | str:
        """A GitHub App is preferred, unless a token has a narrower scope."""
        token = platform.token_name
        names = [token, APP_ID, APP_KEY] if platform is GitPlatform.GITHUB else [token]
        found = await self._secrets.values(db, reach, names)
        if APP_KEY in found and token in found:
            held, narrowing = await resolve(db, reach, names), [GLOBAL, reach.repo_url, USER]
            if narrowing.index(held[token].scope) > narrowing.index(held[APP_KEY].scope):
                return found[token]
        if (needed := APP_ID if APP_KEY in found else token) not in found:
            raise missing(needed)
        return GitHubApp(found[APP_ID], found[APP_KEY]) if APP_KEY in found else found[token]

    async def try_token(
        self, caller: Caller, platform: GitPlatform, token: str, repo_url: str | None
    ) -> bool:
        """Raise if the host rejects it. False if there is no host to ask yet."""
        added = [repo for repo in await repos.listing(self._db, caller) if repo.git_platform is platform]
        hosts = [repo.host_url for repo in added if repo_url in (None, repo.repo_url)]
        if platform is GitPlatform.GITHUB and not added and (repo_url or GITHUB).startswith(GITHUB):
            hosts.append(GITHUB)
        if hosts:
            await self._forges.validate_token(platform, hosts[0], token)
        return bool(hosts)

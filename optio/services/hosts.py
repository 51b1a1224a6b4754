"""Reaching a repo on its host, with the token that applies."""

import hashlib
from dataclasses import dataclass

from optio.db.database import Database
from optio.db.tables import Run
from optio.domain.access import Caller
from optio.domain.addresses import GITHUB, GitPlatform, RepoAddress, parse_repo
from optio.forges import Forges
from optio.forges.base import Forge
from optio.forges.mirror import Mirror
from optio.services import repos
from optio.services.secrets import Reach, Secrets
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

    async def open(self, reach: Reach, platform: GitPlatform) -> Remote:
        assert reach.repo_url
        async with self._db.autocommit() as tx:
            token = await self._secrets.value(tx, reach, platform.token_name)
        address = parse_repo(reach.repo_url)
        forge = self._forges.open(platform, address, token)
        name = hashlib.sha256(repos.lane_of(reach.workspace_id, address.url).encode()).hexdigest()[:24]
        folder = self._settings.data_dir / "git" / f"{name}.git"
        timeout_s = self._settings.repo_init_timeout_ms / 1000
        return Remote(
            address, forge, Mirror(folder, address.url, platform, await forge.git_token(), timeout_s)
        )

    async def try_token(
        self, caller: Caller, platform: GitPlatform, token: str, repo_url: str | None
    ) -> bool:
        """Raise if the host rejects it. False if there is no host to ask yet."""
        async with self._db.autocommit() as tx:
            added = [repo for repo in await repos.listing(tx, caller) if repo.git_platform is platform]
        hosts = [repo.host_url for repo in added if repo_url in (None, repo.repo_url)]
        if platform is GitPlatform.GITHUB and not added and (repo_url or GITHUB).startswith(GITHUB):
            hosts.append(GITHUB)
        if hosts:
            await self._forges.validate_token(platform, hosts[0], token)
        return bool(hosts)

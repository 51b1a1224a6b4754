"""Signing in to GitHub as an App: a short-lived token for each repo, which reaches no other."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta

from optio.domain.addresses import RepoAddress
from optio.domain.errors import Incurable
from optio.forges.client import Client, Credential, Refusal

APP_ID, APP_KEY = "GITHUB_APP_ID", "GITHUB_APP_PRIVATE_KEY"
RENEW_WITHIN = timedelta(minutes=15)
"""A token that is handed out must outlast a slow fetch or push."""
SETTLING_SECONDS = (0.5, 1, 2, 4)
"""GitHub may refuse a new token for a few seconds, until all its servers know it."""

_INSTALL_IT = "Install the App on that repo, or store a GITHUB_TOKEN with the repo as its scope."
_ADVICE = {
    401: f"Check {APP_ID}, {APP_KEY} and this machine's clock.",
    422: "If the repo was renamed, add it by its new URL.",
}


@dataclass(frozen=True)
class GitHubApp:
    id: str
    private_key: str = field(repr=False)

    def sign(self) -> str:
        import github  # slow to import, and large

        try:
            # A key that went through an .env file has its line breaks written out.
            return github.Auth.AppAuth(self.id, self.private_key.replace("\\n", "\n")).create_jwt()
        except Exception:  # which of three libraries complains depends on how the key is wrong
            raise Incurable(
                f"{APP_KEY} is not an App's private key. Store the whole .pem file with "
                f"`optio secret set {APP_KEY}`."
            ) from None


@dataclass(frozen=True)
class _Minted:
    client: Client
    expires_at: datetime


class AppTokens:
    def __init__(self, connect: Callable[[Credential], Client]) -> None:
        self._connect = connect
        self._minted: dict[tuple[GitHubApp, RepoAddress], _Minted] = {}
        self._locks: dict[RepoAddress, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def client(self, app: GitHubApp, api_url: str, address: RepoAddress) -> Client:
        async with self._locks[address]:
            known = self._minted.get((app, address))
            if not known or known.expires_at - datetime.now(UTC) < RENEW_WITHIN:
                signed = Credential(api_url, APP_KEY, await asyncio.to_thread(app.sign))
                known = self._minted[app, address] = await self._mint(signed, address)
            return known.client

    async def _mint(self, signed: Credential, address: RepoAddress) -> _Minted:
        as_app, repo = self._connect(signed), f"/repos/{address.full_name}"
        try:
            installation = (await as_app.get(f"{repo}/installation"))["id"]
            path = f"/app/installations/{installation}/access_tokens"
            minted = await as_app.write("POST", path, {"repositories": [address.name]})
        except Refusal as refusal:
            raise Incurable(
                f"GitHub gave the App no token for {address.full_name} ({refusal.reason}). "
                f"{_ADVICE.get(refusal.status, _INSTALL_IT)}"
            ) from refusal
        client = self._connect(replace(signed, token=minted["token"], installation=installation))
        for pause in SETTLING_SECONDS:
            if await client.get_if_allowed(repo, absent=(401, 403, 404)):
                break
            await asyncio.sleep(pause)
        return _Minted(client, datetime.fromisoformat(minted["expires_at"]))

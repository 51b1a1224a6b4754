"""Signing in to GitHub as an App: a short-lived token for each repo, which reaches no other."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from optio.domain.addresses import RepoAddress
from optio.domain.errors import Incurable
from optio.forges.client import Client, Refusal

APP_ID, APP_KEY = "GITHUB_APP_ID", "GITHUB_APP_PRIVATE_KEY"
RENEW_WITHIN = timedelta(minutes=15)
"""A token that is handed out must outlast a slow fetch or push."""


@dataclass(frozen=True)
class App:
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


class AppTokens:
    def __init__(self) -> None:
        self._minted: dict[tuple[App, RepoAddress], tuple[str, datetime]] = {}
        self._locks: dict[RepoAddress, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def get(self, app: App, address: RepoAddress, connect: Callable[[str], Client]) -> str:
        async with self._locks[address]:
            known = self._minted.get((app, address))
            if not known or known[1] - datetime.now(UTC) < RENEW_WITHIN:
                client = connect(await asyncio.to_thread(app.sign))
                known = self._minted[app, address] = await _mint(client, address)
            return known[0]


async def _mint(client: Client, address: RepoAddress) -> tuple[str, datetime]:
    try:
        installation = await client.get(f"/repos/{address.full_name}/installation")
        path = f"/app/installations/{installation['id']}/access_tokens"
        minted = await client.write("POST", path, {"repositories": [address.name]})
    except Refusal as refusal:
        advice = (
            f"Check {APP_ID}, {APP_KEY} and this machine's clock."
            if refusal.status == 401
            else "Install the App on that repo, or store a GITHUB_TOKEN with the repo as its scope."
        )
        raise Incurable(
            f"GitHub gave the App no token for {address.full_name} ({refusal.reason}). {advice}"
        ) from refusal
    return minted["token"], datetime.fromisoformat(minted["expires_at"])

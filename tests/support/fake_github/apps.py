"""GitHub Apps, and the tokens of their installations."""

import secrets
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

import jwt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.support.fake_github.state import next_id


@dataclass
class Grant:
    repo_names: list
    expires_at: datetime


@dataclass
class App:
    installed_on: list
    token_life: timedelta = timedelta(hours=1)
    id: int = field(default_factory=next_id)
    key: rsa.RSAPrivateKey = field(default_factory=lambda: rsa.generate_private_key(65537, 2048))
    grants: dict = field(default_factory=dict)

    @property
    def pem(self):
        form = serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL
        return self.key.private_bytes(*form, serialization.NoEncryption()).decode()

    def signed(self, token):
        try:
            claims = jwt.decode(token, self.key.public_key(), ["RS256"], issuer=str(self.id))
        except jwt.InvalidTokenError:
            return False
        return claims["exp"] - datetime.now(UTC).timestamp() <= 600

    def mint(self, repo_names):
        token = f"ghs_{self.id}_{'.'.join(secrets.token_urlsafe(120) for _ in range(3))}"
        names = repo_names or [repo.name for repo in self.installed_on]
        self.grants[token] = Grant(names, datetime.now(UTC) + self.token_life)
        return {"token": token, "expires_at": f"{self.grants[token].expires_at:%FT%TZ}"}

    def admits(self, token, repo_name):
        grant = self.grants.get(token)
        return grant and grant.expires_at > datetime.now(UTC) and repo_name in grant.repo_names

"""Everything that is done with the encryption key."""

import base64
import hashlib
import hmac
import json
import os
import re
from contextlib import suppress
from typing import Any
from uuid import UUID

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from optio.domain.errors import CannotStart

_TURN_TOKEN = re.compile(r"optio_run_([0-9a-f]{32})[0-9a-f]{64}")
_NONCE_BYTES = 12


class WrongKey(CannotStart):
    def __init__(self) -> None:
        super().__init__(
            "The encryption key is not the one that this database's secrets were stored with. Set "
            "OPTIO_ENCRYPTION_KEY to that key, or put back the data folder's `encryption-key` file."
        )


class Vault:
    def __init__(self, passphrase: str) -> None:
        passphrase = passphrase.strip()
        is_placeholder = re.search("change.?me", passphrase, re.IGNORECASE)
        if is_placeholder or len(passphrase) < 16 or len(set(passphrase)) < 5:
            raise CannotStart(
                "OPTIO_ENCRYPTION_KEY is too easy to guess. Make one with `openssl rand -hex 32`."
            )
        is_hex = re.fullmatch("[0-9a-fA-F]{64}", passphrase)
        key = bytes.fromhex(passphrase) if is_hex else hashlib.sha256(passphrase.encode()).digest()
        self._cipher = AESGCM(key)
        self._signing_key = hmac.digest(key, b"turn tokens", "sha256")

    def seal(self, text: str, *context: object) -> bytes:
        """It opens only with the same context, so a value copied into another row is useless."""
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._cipher.encrypt(nonce, text.encode(), _joined(context))

    def open(self, sealed: bytes, *context: object) -> str:
        nonce, encrypted = sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:]
        try:
            return self._cipher.decrypt(nonce, encrypted, _joined(context)).decode()
        except InvalidTag:
            raise WrongKey from None

    def seal_json(self, value: object, *context: object) -> str:
        """As text that a header or a cookie can carry."""
        return base64.urlsafe_b64encode(self.seal(json.dumps(value), *context)).decode()

    def open_json(self, sealed: str, *context: object) -> Any:
        """None if it was not sealed here, or with another context."""
        with suppress(ValueError, WrongKey):
            return json.loads(self.open(base64.urlsafe_b64decode(sealed), *context))
        return None

    def turn_token(self, turn_id: UUID) -> str:
        """Derived and not stored, so that any worker can pick the turn up."""
        return f"optio_run_{turn_id.hex}{hmac.digest(self._signing_key, turn_id.bytes, 'sha256').hex()}"

    def turn_of(self, token: str) -> UUID | None:
        if not (found := _TURN_TOKEN.fullmatch(token)):
            return None
        turn_id = UUID(found[1])
        return turn_id if hmac.compare_digest(token, self.turn_token(turn_id)) else None


def _joined(context: tuple[object, ...]) -> bytes:
    return "\0".join(map(str, context)).encode()

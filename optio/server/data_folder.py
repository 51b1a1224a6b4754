"""What Optio keeps in its data folder for itself: generated keys, and how the CLI finds it."""

import fcntl
import json
import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

from pydantic import SecretStr

from optio.domain.access import new_token
from optio.domain.errors import CannotStart
from optio.settings import Settings


class InUse(CannotStart):
    pass


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    with (_made(folder) / "up.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InUse(f"Optio is already running on {folder}. Stop it, or use --data.") from None
        yield


def with_encryption_key(settings: Settings) -> Settings:
    key = settings.encryption_key or kept_secret(settings.data_dir / "encryption-key", secrets.token_hex(32))
    return settings.model_copy(update={"encryption_key": key})


def with_admin_token(settings: Settings) -> Settings:
    token = settings.admin_token or kept_secret(settings.data_dir / "admin-token", new_token())
    return settings.model_copy(update={"admin_token": token})


def announce(settings: Settings, *, was_token_given: bool) -> str:
    """Tell the CLI and the user where the API is. Returns its address."""
    assert settings.admin_token
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(settings.host, settings.host)
    url = f"http://[{host}]:{settings.port}" if ":" in host else f"http://{host}:{settings.port}"
    token, folder = settings.admin_token.get_secret_value().strip(), _made(settings.data_dir)
    _draft(folder, json.dumps({"server": url, "token": token})).replace(folder / "client.json")
    print(f"Optio is ready at {url}", flush=True)
    if not was_token_given:
        print(f"Sign in: {settings.public_url or url}/sign-in?token={quote(token)}", flush=True)
    return url


def kept_secret(path: Path, fresh: str) -> SecretStr:
    """The file's value. Of processes that start together, the first to link its draft wins."""
    if not path.exists():
        draft = _draft(_made(path.parent), fresh)
        with suppress(FileExistsError):
            path.hardlink_to(draft)
        draft.unlink()
    return SecretStr(path.read_text().strip())


def _draft(folder: Path, text: str) -> Path:
    with tempfile.NamedTemporaryFile("w", dir=folder, delete=False) as file:  # only its owner may read it
        print(text, file=file, flush=True)
        os.fsync(file)
    return Path(file.name)


def _made(folder: Path) -> Path:
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not os.access(folder, os.W_OK):
            raise PermissionError(13, "Permission denied")
    except OSError as error:
        raise CannotStart(
            f"Cannot use {folder} for data: {error.strerror}. Choose another with --data."
        ) from None
    return folder

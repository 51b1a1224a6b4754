"""Finds the server and calls its API, with the standard library alone, which loads fastest."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlencode, urlsplit

from optio.domain.errors import Invalid, OptioError

Json = dict[str, Any]

DEFAULT_SERVER = "http://127.0.0.1:4000"
TIMEOUT_S = 60


class Unreachable(OptioError):
    def __init__(self, server: str, cause: Exception) -> None:
        super().__init__(f"Optio does not answer at {server} ({cause}). Run `optio up`, or give --server.")


class Refused(OptioError):
    def __init__(self, status: int, message: str, path: Sequence[str | int] = ()) -> None:
        if status == 401:
            message += "\nGive a valid token in OPTIO_TOKEN or --api-key, or the server's folder in --data."
        super().__init__(message)
        self.http_status, self.path = status, path


@dataclass(frozen=True)
class Client:
    server: str
    token: str | None = field(repr=False)

    @classmethod
    def find(cls, server: str | None, token: str | None, data_dir: Path | None) -> Self:
        """Fill in what was not given from the file that `optio up` keeps in its data folder."""
        stored = {} if server and token else _stored_sign_in(data_dir)
        server = _server_url(server or stored.get("server") or DEFAULT_SERVER)
        if not token and stored and server == _server_url(stored["server"]):
            token = stored["token"]
        token = token and token.strip()
        if token and not (token.isascii() and token.isprintable()):
            raise Invalid("The token holds characters that no token has. Copy it again.")
        return cls(server, token)

    @property
    def credentials(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.token}"} if self.token else {}

    def get(self, path: str, **query: object) -> Json:
        return self.call("GET", f"{path}?{urlencode(given(query))}")

    def post(self, path: str, **body: object) -> Json:
        return self.call("POST", path, body=given(body))

    def call(self, method: str, path: str, *, body: Json | None = None, key: str | None = None) -> Json:
        url = urlsplit(self.server)
        headers = {"Content-Type": "application/json", **self.credentials}
        if key:
            headers["Idempotency-Key"] = key
        connect = HTTPSConnection if url.scheme == "https" else HTTPConnection
        connection = connect(url.netloc, timeout=TIMEOUT_S)
        try:
            connection.request(method, url.path + path, None if body is None else json.dumps(body), headers)
            reply = connection.getresponse()
            answer: Json = json.loads(reply.read() or "{}")
        except (OSError, HTTPException) as error:
            raise Unreachable(self.server, error) from error
        except ValueError:
            raise Refused(reply.status, f"{self.server} gave {reply.status}, not in Optio's JSON.") from None
        finally:
            connection.close()
        if reply.status >= 300:
            message = answer.get("error", f"{self.server} gave {reply.status}.")
            raise Refused(reply.status, message, answer.get("path", ()))
        return answer


def given(values: Json) -> Json:
    return {name: value for name, value in values.items() if value is not None}


def _stored_sign_in(data_dir: Path | None) -> dict[str, str]:
    folder = data_dir or Path(os.environ.get("XDG_DATA_HOME") or "~/.local/share") / "optio"
    file = folder.expanduser() / "client.json"
    try:
        stored = json.loads(file.read_bytes())
        return {"server": stored["server"], "token": stored["token"]}
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise OptioError(f"Cannot read {file} ({error}). `optio up` writes it anew.") from error


def _server_url(text: str) -> str:
    text = text.strip().rstrip("/")
    try:
        url = urlsplit(text if "://" in text else f"http://{text}")
        if url.scheme not in ("http", "https") or not url.hostname or url.port == 0 or " " in text:
            raise ValueError
    except ValueError:
        raise Invalid(f"That is not a server's address. Give a URL such as {DEFAULT_SERVER}.") from None
    return f"{url.scheme}://{url.netloc.lower()}{url.path}"

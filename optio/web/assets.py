"""Styles and scripts. Their address changes with their content, so a browser never asks twice."""

import hashlib
from pathlib import Path

from starlette.responses import Response
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

FOLDER = Path(__file__).with_name("static")

_CONTENT = b"".join(path.read_bytes() for path in sorted(FOLDER.rglob("*")) if path.is_file())
PREFIX = f"/static/{hashlib.sha256(_CONTENT).hexdigest()[:12]}"


def address(name: str) -> str:
    return f"{PREFIX}/{name}"


class Assets(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers["Cache-Control"] = "public, max-age=31536000, immutable"
        return response

"""What this machine lends to the agents that run on it."""

import os
import ssl
import sys
from pathlib import Path

from optio.settings import Settings

PYTHON_PREFIX = Path(sys.base_prefix).resolve()
PYTHON = PYTHON_PREFIX / "bin" / f"python3.{sys.version_info.minor}"
"""The interpreter behind Optio's virtual environment."""

_SYSTEM_PATH = ["/usr/local/bin", "/usr/bin", "/bin", "/usr/local/sbin", "/usr/sbin", "/sbin"]
_NAMES_FOR_CERTIFICATES = [
    "SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
]


def agent_folders(settings: Settings) -> list[Path]:
    return [folder.expanduser().resolve() for folder in settings.agent_path]


def certificates() -> Path | None:
    """The file of authorities that Optio itself trusts."""
    file = ssl.get_default_verify_paths().cafile
    return Path(file).resolve() if file else None


def environment(settings: Settings) -> dict[str, str]:
    mac = sys.platform == "darwin"
    path = [*agent_folders(settings), *["/opt/homebrew/bin"] * mac, *_SYSTEM_PATH, PYTHON.parent]
    env = {
        "PATH": os.pathsep.join(dict.fromkeys(map(str, path))),
        "LANG": "en_US.UTF-8" if mac else "C.UTF-8",
    }
    if file := certificates():
        env |= dict.fromkeys(_NAMES_FOR_CERTIFICATES, str(file))
    return env

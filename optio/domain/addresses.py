"""Repo URLs and branch names, in every form that people type them."""

import re
from dataclasses import dataclass
from enum import StrEnum
from urllib.parse import urlsplit

from optio.domain.errors import Invalid

GITHUB = "https://github.com"

_SEGMENT = re.compile(r"(?!\.+$)[a-z0-9._-]+")
_HOST = re.compile(r"[a-z0-9._-]+|[0-9a-f:]+")
_SCP_FORM = re.compile(r"(?:[^/@:]+@|(?=github\.com:(?!443/)))([^/:]+):/?(.+)")
_BAD_BRANCH = re.compile(r"^[-./]|[./]$|\.\.|//|/\.|\.lock(/|$)|[^a-zA-Z0-9._/-]|^HEAD$")


class GitPlatform(StrEnum):
    GITHUB = "github"
    GITEA = "gitea"

    @property
    def token_name(self) -> str:
        return f"{self.name}_TOKEN"


@dataclass(frozen=True)
class RepoAddress:
    host_url: str
    """Scheme, host and port, and the path of a host that is served below its root."""
    owner: str
    name: str

    @property
    def full_name(self) -> str:
        return f"{self.owner}/{self.name}"

    @property
    def url(self) -> str:
        return f"{self.host_url}/{self.full_name}"


def parse_repo(text: str) -> RepoAddress:
    """Read `owner/name`, a web URL, a clone URL or an SSH address. Credentials in it are dropped."""
    try:
        return _parse(text.removeprefix("\ufeff").strip().lower())
    except ValueError:
        raise Invalid(
            "That is not a repo's address. Give owner/name, or a URL such as https://github.com/owner/name."
        ) from None


def _parse(text: str) -> RepoAddress:
    if scp := _SCP_FORM.fullmatch(text):
        text = f"ssh://{scp[1]}/{scp[2]}"
    elif "://" not in text:
        names_a_host = re.match(r"[^/]*[.:]|localhost/", text)
        text = f"https://{text}" if names_a_host else f"{GITHUB}/{text}"
    url = urlsplit(text.removeprefix("git+"))
    host, segments = url.hostname or "", [part for part in url.path.split("/") if part]
    if url.scheme not in ("http", "https", "ssh", "git") or not _HOST.fullmatch(host):
        raise ValueError
    if host in ("github.com", "www.github.com", "ssh.github.com"):
        origin, segments = GITHUB, segments[:2]  # the rest is a page of the repo, such as /tree/main
    else:
        pages = (at for at, part in enumerate(segments) if at >= 2 and _is_page(part, segments[at + 1 :]))
        segments = segments[: next(pages, None)]
        scheme = "http" if url.scheme == "http" else "https"
        # An SSH port says nothing about the web port.
        port = url.port if url.scheme == scheme else None
        origin = f"{scheme}://[{host}]" if ":" in host else f"{scheme}://{host}"
        if port not in (None, 80 if scheme == "http" else 443):
            origin += f":{port}"
    *prefix, owner, name = segments
    name = name.removesuffix(".git")
    if not all(_SEGMENT.fullmatch(part) for part in (*prefix, owner, name)):
        raise ValueError
    return RepoAddress("/".join([origin, *prefix]), owner, name)


def _is_page(part: str, rest: list[str]) -> bool:
    """A host may be served below a path, so only what cannot be an owner and a name counts as a page."""
    if part in ("pull", "pulls", "issues"):
        return bool(rest) and rest[0].isdigit()
    return part == "src" and len(rest) > 1 and rest[0] in ("branch", "commit", "tag")


def repo_url(text: str) -> str:
    return parse_repo(text).url


def repo_name(url: str) -> str:
    """`owner/name`, of a URL from `repo_url`."""
    return "/".join(url.split("/")[-2:])


def branch_name(text: str) -> str:
    name = text.strip()
    if not 0 < len(name) <= 255 or _BAD_BRANCH.search(name):
        raise Invalid("That is not a branch name. Use letters, digits and . _ - /, as git allows them.")
    return name

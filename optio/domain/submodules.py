"""Where a submodule's URL leads."""

import posixpath
from urllib.parse import urlsplit

from optio.domain.addresses import RepoAddress, parse_repo
from optio.domain.errors import Invalid

MAX_SUBMODULES = 500


def is_relative(url: str) -> bool:
    return url.startswith(("./", "../"))


def same_host_submodule(parent: RepoAddress, url: str) -> RepoAddress | None:
    """None if it is elsewhere. The answer is always below the parent's `host_url`, which has the token."""
    if is_relative(url):
        url = f"{parent.host_url}/{posixpath.normpath(f'{parent.full_name}/{url}')}"
    try:
        address = parse_repo(url)
    except Invalid:
        return None
    ours, theirs = urlsplit(parent.host_url), urlsplit(address.host_url)
    if url.lower().startswith(("http://", "https://")):
        is_same = (ours.netloc, ours.path) == (theirs.netloc, theirs.path)
    else:  # an SSH address says nothing of the web's port and path
        is_same = ours.hostname == theirs.hostname and ":" in url
    return RepoAddress(parent.host_url, address.owner, address.name) if is_same else None

"""Which other repos a task may read: its base branch's submodules on the same host, and theirs."""

from dataclasses import dataclass, field
from datetime import datetime

from optio.domain.addresses import RepoAddress
from optio.domain.errors import Incurable
from optio.domain.submodules import MAX_SUBMODULES, same_host_submodule
from optio.forges.mirror import Mirror
from optio.services.pulls.hosts import Remote


@dataclass
class Submodules:
    served: set[tuple[str, str]] = field(default_factory=set)
    """Each URL as a .gitmodules has it, with its repo's full name."""
    refusals: list[str] = field(default_factory=list)


async def find(remote: Remote, commit: str, fresh_since: datetime) -> Submodules:
    found, seen = Submodules(), set[tuple[str, str]]()

    async def visit(parent: RepoAddress, mirror: Mirror, commit: str) -> None:
        for url, pinned in await mirror.submodules(commit):
            if not (address := same_host_submodule(parent, url)):
                continue
            if len(seen) == MAX_SUBMODULES:
                raise Incurable(f"{remote.address.url} has over {MAX_SUBMODULES} submodules.")
            child = remote.mirror.of_submodule(address.url)
            try:
                await child.refresh(fresh_since.timestamp())
            except Incurable as refusal:  # many a repo builds without a private submodule
                found.refusals.append(str(refusal))
                continue
            found.served.add((url, address.full_name))
            if (address.url, pinned) not in seen:
                seen.add((address.url, pinned))
                await visit(address, child, pinned)

    await visit(remote.address, remote.mirror, commit)
    return found

"""The servers that `optio up` and `optio demo` fetch and supervise."""

from optio.server.embedded.gitea import Gitea, run_gitea
from optio.server.embedded.postgres import run_postgres
from optio.server.embedded.temporal import Temporal, run_temporal

__all__ = ["Gitea", "Temporal", "run_gitea", "run_postgres", "run_temporal"]

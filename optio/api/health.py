"""Whether Optio is up."""

from importlib.metadata import version

from fastapi import Response

from optio.api.requests import Admin, Services, router
from optio.db.database import Unavailable
from optio.domain.values import Record
from optio.services import doctor
from optio.services.execution import pool

routes = router("/api", "Health")

VERSION = version("optio")


class Checks(Record):
    database: bool
    container_runtime: bool
    """Whether a worker has a sandbox ready."""


class Health(Record):
    healthy: bool
    checks: Checks
    max_concurrent: int
    public_url: str | None
    otel_enabled: bool = False
    """For clients of the original Optio. Always false."""
    version: str = VERSION


@routes.get("/health", responses={503: {"model": Health}})
async def health(core: Services, response: Response) -> Health:
    """Only the database is needed to accept work, so only its absence is a 503."""
    try:
        checks = Checks(database=True, container_runtime=await pool.has_ready_sandbox(core.db))
    except Unavailable:
        checks, response.status_code = Checks(database=False, container_runtime=False), 503
    return Health(
        healthy=checks.database,
        checks=checks,
        max_concurrent=core.settings.max_concurrent,
        public_url=core.settings.public_url,
    )


class Findings(Record):
    findings: list[doctor.Finding]


@routes.get("/doctor")
async def examine(core: Services, caller: Admin) -> Findings:
    """Try each of the workspace's model keys and repos."""
    return Findings(findings=await doctor.examine(core, caller))

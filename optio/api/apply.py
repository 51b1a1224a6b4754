"""Tasks as files."""

from typing import Annotated, Any

from fastapi import Body, Query

from optio.api.requests import Member, Services, Viewer, router
from optio.domain.encoding import Json
from optio.domain.values import Record
from optio.services.automation import task_files

routes = router("/api", "Tasks as files")


class Applied(Record):
    changes: list[task_files.Change]


@routes.post("/apply")
async def apply(
    core: Services,
    caller: Member,
    file: Annotated[dict[str, Any], Body(description="Lists of `repos`, `templates` and `tasks`.")],
    dry_run: Annotated[bool, Query(alias="dryRun")] = False,
) -> Applied:
    """Create or update by name, all or nothing. An error's `path` says where in the body the fault is."""
    async with core.db.transaction(dry_run=dry_run) as tx:
        applying = task_files.Applying(tx, core.vault, caller)
        await applying.apply(file)
        if dry_run:
            for change in applying.changes:
                change.hook_path = change.secret = None
    return Applied(changes=applying.changes)


@routes.get("/export")
async def export(core: Services, caller: Viewer) -> Json:
    """The workspace, as `/api/apply` takes it. It holds no secret."""
    return await task_files.export(core.db, caller)

"""An app's versions, without their source."""

from typing import Any

from sqlalchemy import func, select

from optio.db.database import Queries
from optio.db.tables import Agent, App, AppVersion, User

PAGE = 50

_VERSIONS = (
    select(
        AppVersion.version,
        AppVersion.notes,
        AppVersion.created_at,
        AppVersion.created_by_kind,
        AppVersion.agent_ids.is_not(None).label("was_published"),
        func.coalesce(User.display_name, Agent.name).label("author"),
    )
    .outerjoin(User, User.id == AppVersion.created_by_id)
    .outerjoin(Agent, Agent.id == AppVersion.created_by_id)
    .order_by(AppVersion.version.desc())
    .limit(PAGE)
)


async def versions(db: Queries, app: App, before: int | None) -> list[Any]:
    newest = min(before - 1, app.latest_version) if before else app.latest_version
    own = _VERSIONS.where(AppVersion.app_id == app.id, AppVersion.version <= newest)
    return await db.execute(own)

"""Stored prompt templates."""

from uuid import UUID

from sqlalchemy import select

from optio.db.database import Transaction
from optio.db.tables import PromptTemplate
from optio.domain.definitions import Blueprint
from optio.domain.errors import Invalid


async def of_blueprint(tx: Transaction, workspace_id: UUID, blueprint: Blueprint) -> PromptTemplate | None:
    if not blueprint.prompt_template_id:
        return None
    own = select(PromptTemplate).where(PromptTemplate.workspace_id == workspace_id)
    if not (template := await tx.first(own.where(PromptTemplate.id == blueprint.prompt_template_id))):
        raise Invalid("promptTemplateId names no template.")
    return template

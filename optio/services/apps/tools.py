"""The tools of an app task's agent. It reads at its own level, and changes only what its template lists."""

from typing import Any, ClassVar, Literal
from uuid import UUID

from optio.db import runs, turns
from optio.db.database import Database, Queries, Transaction
from optio.db.tables import Run, TaskLink, Turn
from optio.domain.access import Level
from optio.domain.apps.status import Mark, status_of
from optio.domain.encoding import Json
from optio.domain.errors import Forbidden, NotFound, Unauthenticated
from optio.domain.rights import Rights
from optio.domain.text import Redactor
from optio.services.accounts import agents, audit
from optio.services.apps import conversation, data, links
from optio.services.apps.data import Operation, Via

_OVER = "This token's turn is over."


class TaskTool(Operation):
    needs: ClassVar[Level] = Level.NONE

    @staticmethod
    def own_task(rights: Rights) -> UUID:
        assert rights.caller.run_id
        return rights.caller.run_id


class ReadTask(TaskTool):
    """Your task: its status, what you were asked, the fields that you may write, and all of its comments."""

    async def do(self, tx: Transaction, rights: Rights, via: Via) -> Json:
        return await conversation.read(tx, rights, self.own_task(rights))


class Reply(TaskTool):
    """Reply on your task, or ask a person a question. The app shows your newest comment as the result."""

    body: conversation.Body

    async def do(self, tx: Transaction, rights: Rights, via: Via) -> Json:
        return await conversation.comment(tx, rights, self.own_task(rights), self.body)


class SetStatus(TaskTool):
    """Mark your task done, in_review (a person should check it) or blocked (you need a person).

    Do this last, and then end your turn: done is final, ends your right to write, and stops you soon.
    """

    status: Literal["done", "in_review", "blocked"]
    comment: conversation.Body | None = None
    """Your summary or your question, unless you have replied already."""

    async def do(self, tx: Transaction, rights: Rights, via: Via) -> Json:
        change = conversation.StatusChange(status=Mark(self.status), comment=self.comment)
        task = await conversation.set_status(tx, rights, self.own_task(rights), change)
        return {"status": task.status}


TOOLS: dict[str, type[Operation]] = {
    "data_my_access": data.MyAccess,
    "data_list_tables": data.ListTables,
    "data_describe_table": data.Describe,
    "data_get": data.Get,
    "data_query": data.Query,
    "data_count": data.Count,
    "data_insert": data.Insert,
    "data_update": data.Update,
    "data_delete": data.Delete,
    "data_create_table": data.CreateTable,
    "data_add_field": data.AddField,
    "task_get": ReadTask,
    "task_comment": Reply,
    "task_set_status": SetStatus,
}


async def call(db: Database, turn: Turn, name: str, arguments: Json, redact: Redactor) -> Any:
    """For a turn that was live when the request came."""
    if not (kind := TOOLS.get(name)):
        raise NotFound(f"the tools are: {', '.join(TOOLS)}")
    if not kind.changes_data() and kind not in (Reply, SetStatus):
        _, rights = await _standing(db, turn)
        return await data.perform(db, rights, kind, arguments)
    async with db.transaction() as tx:
        # A cancel takes the same lock, so a change commits before it or not at all.
        run, live = await runs.get(tx, turn.run_id, lock=True), await turns.live_of(tx, turn.run_id)
        if not live or live.id != turn.id or live.stopped:
            raise Unauthenticated(_OVER)
        link, rights = await _standing(tx, turn)
        if not kind.changes_data():
            said = {key: redact(each) if isinstance(each, str) else each for key, each in arguments.items()}
            return await kind.model_validate(said).do(tx, rights, {})
        why_not = _why_nothing_is_writable(run, link, rights)
        if not why_not and kind is data.Update:
            update = data.Update.model_validate(arguments)
            if await _keeps_to_its_row(tx, rights, link, update):
                return await update.do(tx, rights, {})
        table = table if isinstance(table := arguments.get("table"), str) else None
        await audit.add(tx, rights.caller, "write_refused", table and table[:63], tool=name, issueId=run.id)
    allowed = f"only {', '.join(link.writes)} of row {link.row_id} in {link.table_name}, with data_update"
    raise Forbidden(f"this task may change {f'nothing, because {why_not}' if why_not else allowed}")


async def _standing(db: Queries, turn: Turn) -> tuple[TaskLink, Rights]:
    link = await links.find(db, turn.run_id)
    if not link or not (caller := await agents.as_caller(db, link.agent_id, turn.run_id)):
        raise Unauthenticated(_OVER)
    return link, Rights(caller)


def _why_nothing_is_writable(run: Run, link: TaskLink, rights: Rights) -> str | None:
    if not link.writes:
        return "its template lists no fields to write"
    if not rights.level.covers(Level.WRITE):
        return f"that requires write access (you have {rights.level})"
    return f"it is already {status}" if (status := status_of(run.state, None)).is_final else None


async def _keeps_to_its_row(tx: Transaction, rights: Rights, link: TaskLink, update: data.Update) -> bool:
    """A filter is replaced by what it matches now, so that it cannot come to match more."""
    if update.table != link.table_name or not update.patch.keys() <= set(link.writes):
        return False
    if update.where is not None:
        matched = await (await update.rows(tx, rights)).page(update.where, [("id", "asc")], 2, 0, ["id"])
        update.ids, update.where = [row["id"] for row in matched], None
    return {row_id.lower() for row_id in update.ids or ()} <= {str(link.row_id)}

"""Starting an app task. The checks run in the order that apps rely on, and only the first failure is told."""

from datetime import timedelta
from typing import Any
from uuid import UUID

from pydantic import StrictInt
from sqlalchemy import bindparam, func, insert, select

from optio.db import runs
from optio.db.database import Database, Transaction
from optio.db.tables import HAS_LOOSE_ENDS, Agent, Run, TaskLink
from optio.domain.access import Level
from optio.domain.apps import briefing
from optio.domain.apps.fields import row_id
from optio.domain.apps.manifest import Template
from optio.domain.apps.status import MAX_OPEN, MAX_STARTS_A_MINUTE, POSTPONED, STARTED
from optio.domain.encoding import Json
from optio.domain.errors import Conflict, Disabled, Forbidden, Invalid, NotFound, TooOften
from optio.domain.repos import TaskOptions
from optio.domain.rights import Rights
from optio.domain.runs import WORKING, Kind, Move, State
from optio.domain.staff import AgentStatus
from optio.domain.values import Record
from optio.services.accounts import agents
from optio.services.apps import catalog, guards, links, tables
from optio.services.apps.catalog import Release
from optio.services.apps.links import AppTask

_IN_APP = TaskLink.app_id == bindparam("app")
_IS_OWN = _IN_APP & (TaskLink.started_by == bindparam("user"))
_REPEATED = select(TaskLink.run_id).where(_IS_OWN, TaskLink.idempotency_key == bindparam("key"))
_BUSY = select(func.count()).where(
    HAS_LOOSE_ENDS, Run.kind == Kind.APP_TASK, Run.state.in_([State.QUEUED, *WORKING])
)
_COUNTS = select(
    select(func.count())
    .where(_IS_OWN, TaskLink.started_at > func.statement_timestamp() - timedelta(minutes=1))
    .scalar_subquery()
    .label("recent"),
    select(func.count())
    .select_from(TaskLink)
    .join(Run)
    .where(_IN_APP, HAS_LOOSE_ENDS)
    .scalar_subquery()
    .label("open"),
    _BUSY.where(Run.lane == bindparam("lane")).scalar_subquery().label("of_agent"),
    _BUSY.scalar_subquery().label("everywhere"),
)
_LINK = insert(TaskLink).returning(TaskLink)


class Start(Record):
    template: str
    row_id: Any = None
    inputs: Any = None
    version: StrictInt | None = None
    """The version that the page mounted."""


async def start(
    db: Database, rights: Rights, slug: str, asked: Start, key: str | None, global_limit: int
) -> AppTask:
    caller = rights.caller
    async with db.transaction() as tx:
        # The app's lock makes simultaneous starts take turns, so each counts those before it.
        release = await catalog.opened(tx, rights, slug, lock=True)
        own = {"app": release.app.id, "user": caller.user_id}
        if key and (first := await tx.value(_REPEATED, key=key, **own)):
            return await links.get(tx, release.app.id, first)
        template = await _template(tx, release, asked)
        row = await _row(tx, rights, template, asked.row_id)
        if template.writes and not rights.level.covers(Level.WRITE):
            raise Forbidden("You can only read Data, so you can't ask an agent to change it.")
        inputs = template.accept(asked.inputs)
        agent = await _agent(tx, rights, template, release.agent_ids[asked.template])
        [counts] = await tx.execute(_COUNTS, own | {"lane": agent.lane})
        if counts.recent >= MAX_STARTS_A_MINUTE:
            raise TooOften(f"at most {MAX_STARTS_A_MINUTE} tasks a minute from this app")
        if counts.open >= MAX_OPEN:
            raise TooOften(f"this app already has {MAX_OPEN} open tasks")

        order = briefing.Order(slug, release.number, asked.template, template, row.get("id"), row, inputs)
        run, refusal = await _queue(tx, rights, agent, order), agents.refusal(agent)
        is_postponed = counts.of_agent >= agent.max_concurrent or counts.everywhere >= global_limit
        link = await tx.one(
            _LINK,
            run_id=run.id,
            app_id=release.app.id,
            version=release.number,
            template=asked.template,
            agent_id=agent.id,
            table_name=template.table,
            row_id=row.get("id"),
            writes=template.writes,
            started_by=caller.user_id,
            waiting_reason=POSTPONED if is_postponed else None,
            idempotency_key=None if refusal else key,
        )
        await guards.record(tx, caller, STARTED, link, release.app)
        if not refusal:
            return links.as_started(link)
        await runs.transition(tx, run, Move(State.CANCELLED, "wake_refused", refusal), user_id=caller.user_id)
        await guards.record(tx, caller, "app_task_cancel", link, release.app, reason="wake_refused")
    raise Disabled(f"{refusal} The task was cancelled; try again later.")


async def _template(tx: Transaction, release: Release, asked: Start) -> Template:
    key = asked.template
    if not (template := release.manifest.tasks.get(key)):
        raise NotFound(f'app "{release.app.slug}" has no task template "{key[:100]}"')
    if asked.version not in (None, release.number):
        mounted = await catalog.find_release(tx, release.app, asked.version)
        if not mounted or not template.says_the_same_as(mounted.manifest.tasks.get(key)):
            raise Conflict("This app was updated. Reload the page.")
    if key not in release.agent_ids:
        raise Disabled(f"This app's agent '{template.agent}' isn't set up. Ask a person to republish it.")
    return template


async def _row(tx: Transaction, rights: Rights, template: Template, given: object) -> Json:
    if not template.table:
        if given is not None:
            raise Invalid("this task doesn't take a rowId")
        return {}
    if not isinstance(given, str) or not given:
        raise Invalid("this task needs a rowId")
    wanted = row_id(given)
    if not (row := await (await tables.rows_of(tx, rights.caller, template.table)).get(wanted)):
        raise NotFound(f"no row in {template.table} has that id")
    return row


async def _agent(tx: Transaction, rights: Rights, template: Template, agent_id: UUID) -> Agent:
    agent = await agents.find(tx, agent_id)
    if not agent or not agent.status.is_employed:
        raise Disabled(f"This app's agent '{template.agent}' no longer exists. Ask a person to republish it.")
    if agent.status is AgentStatus.PAUSED:
        raise Disabled(f"{agent.name} is paused. Try again when it has been resumed.")
    level = agent.level or await agents.default_level(tx, rights.caller)
    if template.writes and not level.covers(Level.WRITE):
        raise Forbidden(f"Ask an admin to give {agent.name} write access to Data.")
    rights.require_assigning(agent.id, agent.name, is_protected=agent.protected)
    return agent


async def _queue(tx: Transaction, rights: Rights, agent: Agent, order: briefing.Order) -> Run:
    return await runs.create(
        tx,
        Move(State.QUEUED, STARTED, f"Started through app tasks, in the app {order.slug}."),
        workspace_id=agent.workspace_id,
        created_by=rights.caller.user_id,
        kind=Kind.APP_TASK,
        lane=agent.lane,
        title=briefing.title(order),
        prompt=briefing.description(order),
        agent_type=agent.workings.agent_type,
        options=TaskOptions(),
        priority=100,
        max_retries=0,
    )

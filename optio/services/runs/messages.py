"""People's messages to an agent. One is delivered to the turn at work, or else begins the next turn."""

from datetime import timedelta
from typing import Annotated, Literal
from uuid import UUID

from pydantic import Field
from sqlalchemy import bindparam, func, insert, select, update

from optio.db import events, feed, runs
from optio.db.database import Queries, Transaction
from optio.db.tables import Message, Run
from optio.domain.access import Caller, Role
from optio.domain.errors import TooOften, WrongState
from optio.domain.runs import WORKING, State
from optio.domain.values import AnyCase, Prompt, Record, instant
from optio.services.accounts import members
from optio.services.runs import tasks
from optio.services.runs.instructing import require_instructor

MAX_PER_MINUTE = 10

_WAITING = (
    select(Message)
    .where(Message.run_id == bindparam("run_id"), Message.delivered_at.is_(None))
    .order_by(Message.created_at)
)


class NewMessage(Record):
    content: Annotated[Prompt, Field(max_length=8000)]
    mode: Annotated[Literal["soft", "interrupt"], AnyCase] = "soft"


async def send(tx: Transaction, caller: Caller, run: Run, new: NewMessage) -> Message:
    """`run` is locked. If it has stopped, this resumes it."""
    if run.created_by != caller.user_id:
        caller.require(Role.ADMIN, "A message to someone else's task")
    await require_instructor(tx, caller, run)
    if run.state is State.COMPLETED:
        raise WrongState("The task has completed, so no agent would read that.")
    await tasks.require_may_give_work(tx, run, caller.user_id)
    recent = (Message.user_id == caller.user_id) & (Message.created_at > func.now() - timedelta(minutes=1))
    if (await tx.value(select(func.count()).where(Message.run_id == run.id, recent)) or 0) >= MAX_PER_MINUTE:
        raise TooOften(f"The limit is {MAX_PER_MINUTE} messages a minute to one task.")
    message = await tx.one(
        insert(Message).returning(Message), run_id=run.id, user_id=caller.user_id, **vars(new)
    )
    await events.add_move(
        tx,
        run,
        run.state,
        "user_interrupt" if new.mode == "interrupt" else "user_message",
        None,
        caller.user_id,
    )
    await events.add(
        tx,
        run,
        "message",
        messageId=str(message.id),
        userId=str(caller.user_id),
        userDisplayName=(await members.get(tx, caller, caller.user_id)).display_name,
        createdAt=instant(message.created_at),
        **vars(new),
    )
    await runs.amend(tx, run, last_message_at=message.created_at)
    if run.state in WORKING:
        tx.hint(feed.about("messages", run.id))
    elif run.state not in (State.PENDING, State.WAITING_ON_DEPS, State.QUEUED):
        await tasks.continue_with(tx, run, caller.user_id, "user_message_resume", None)
    return message


async def listing(db: Queries, run: Run) -> list[Message]:
    return await db.all(select(Message).where(Message.run_id == run.id).order_by(Message.created_at))


async def waiting(db: Queries, run: Run) -> list[Message]:
    return await db.all(_WAITING, run_id=run.id)


def text_of(message: Message) -> str:
    urgency = (
        "Urgent. Stop what you are doing and heed this first:\n\n" if message.mode == "interrupt" else ""
    )
    return urgency + message.content


async def mark_delivered(tx: Transaction, run: Run, message_id: UUID, turn_id: UUID | None) -> None:
    """With a turn if only that turn has it, and with none if it has become part of the run's feedback."""
    undelivered = update(Message).where(
        Message.id == message_id, Message.run_id == run.id, Message.delivered_at.is_(None)
    )
    if await tx.value(undelivered.values(delivered_at=func.now(), turn_id=turn_id).returning(Message.id)):
        await events.add(tx, run, "message_delivered", messageId=str(message_id))


async def take_back(tx: Transaction, run: Run, turn_id: UUID) -> None:
    """What a turn heard is forgotten if its conversation is not saved."""
    await tx.execute(
        update(Message).where(Message.run_id == run.id, Message.turn_id == turn_id).values(delivered_at=None)
    )


async def with_feedback(tx: Transaction, run: Run) -> str | None:
    """The feedback for a turn that is about to begin, which takes in every message that waits."""
    found = await waiting(tx, run) if run.last_message_at else []
    for message in found:
        await mark_delivered(tx, run, message.id, None)
    return "\n\n".join(filter(None, [run.feedback, *map(text_of, found)])) or None

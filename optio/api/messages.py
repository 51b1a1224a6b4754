"""Messages to a task's agent."""

from uuid import UUID

from pydantic import Field

from optio.api.requests import Services, Start, Viewer, router
from optio.api.views import Authored, with_authors
from optio.db import runs
from optio.db.database import Transaction
from optio.domain.encoding import Json
from optio.domain.values import Instant, Record
from optio.services.runs import messages

routes = router("/api/tasks/{task_id}", "Tasks")


class Message(Authored):
    content: str
    mode: str
    delivered_at: Instant | None

    # For clients of the original Optio.
    acked_at: Instant | None = Field(validation_alias="delivered_at")
    delivery_error: None = None


class OneMessage(Record):
    message: Message


class Messages(Record):
    messages: list[Message]


@routes.post("/message", status_code=202, responses={202: {"model": OneMessage}})
@routes.post("/messages", status_code=202, include_in_schema=False)
async def send(start: Start, task_id: UUID, new: messages.NewMessage) -> Json:
    """It reaches the agent at once if its CLI allows, and otherwise as its next turn."""

    async def work(tx: Transaction) -> OneMessage:
        run = await runs.get(tx, task_id, start.caller.workspace_id, lock=True)
        [message] = await with_authors(tx, Message, [await messages.send(tx, start.caller, run, new)])
        return OneMessage(message=message)

    return await start(work)


@routes.get("/messages")
async def listing(core: Services, caller: Viewer, task_id: UUID) -> Messages:
    rows = await messages.listing(core.db, await runs.get(core.db, task_id, caller.workspace_id))
    return Messages(messages=await with_authors(core.db, Message, rows))

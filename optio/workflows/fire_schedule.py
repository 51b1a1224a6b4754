"""What a Temporal schedule starts each time it rings."""

from uuid import UUID

from temporalio import workflow

from optio.domain.workflows import Activity
from optio.workflows.steps import short_step


@workflow.defn
class FireSchedule:
    @workflow.run
    async def run(self, trigger_id: UUID) -> None:
        await short_step(Activity.FIRE_SCHEDULE, trigger_id, type(None))

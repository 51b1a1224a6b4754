"""What a Temporal schedule starts each time it rings."""

from datetime import timedelta
from uuid import UUID

from temporalio import workflow

from optio.domain.workflows import Activity


@workflow.defn
class FireSchedule:
    @workflow.run
    async def run(self, trigger_id: UUID) -> None:
        await workflow.execute_local_activity(
            Activity.FIRE_SCHEDULE, trigger_id, start_to_close_timeout=timedelta(minutes=1)
        )

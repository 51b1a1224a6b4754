"""One attempt of a standalone task's run: an agent's turn, and nothing after it."""

from temporalio import workflow

from optio.domain.workflows import Activity, Attempt
from optio.workflows.steps import AttemptWorkflow, step


@workflow.defn
class StandaloneRun(AttemptWorkflow):
    @workflow.run
    async def run(self, attempt: Attempt) -> None:
        await self.obeying_cancel(attempt, self.pipeline(attempt))

    async def pipeline(self, attempt: Attempt) -> None:
        while True:
            stage = await self.read_stage(attempt)
            if turn := stage.turn_id:
                await step(Activity.TAKE_TURN, turn)
            if not self.hinted:
                return

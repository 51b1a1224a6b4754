"""One attempt of an app task: an agent's turns, and between them a wait for a person."""

from temporalio import workflow

from optio.domain.workflows import Activity, Attempt
from optio.workflows.steps import AttemptWorkflow, step

_A_DAY_S = 24 * 3600


@workflow.defn
class AppTask(AttemptWorkflow):
    @workflow.run
    async def run(self, attempt: Attempt) -> None:
        await self.obeying_cancel(attempt, self.pipeline(attempt))

    async def pipeline(self, attempt: Attempt) -> None:
        while True:
            stage = await self.read_stage(attempt)
            if turn := stage.turn_id:
                await step(Activity.TAKE_TURN, turn)
            elif stage.may_continue:
                await self.wait_for_hint(_A_DAY_S)
            elif not self.hinted:
                return

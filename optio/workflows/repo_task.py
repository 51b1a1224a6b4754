"""One attempt of a repo task: from an admitted turn to a merged pull request."""

from temporalio import workflow

from optio.domain.workflows import Activity, Attempt
from optio.workflows.steps import AttemptWorkflow, short_step, step


@workflow.defn
class RepoTask(AttemptWorkflow):
    @workflow.run
    async def run(self, attempt: Attempt) -> None:
        await self.obeying_cancel(attempt, self.pipeline(attempt))

    async def pipeline(self, attempt: Attempt) -> None:
        """Ends when the run is finished, is queued, or waits for a person with no pull request to watch."""
        while True:
            stage = await self.read_stage(attempt)
            if turn := stage.turn_id:
                has_succeeded = await step(Activity.RUN_AGENT, turn)
                if has_succeeded and stage.is_review:
                    await step(Activity.POST_VERDICT, turn)
                elif has_succeeded and await step(Activity.PUSH_WORK, turn):
                    await step(Activity.OPEN_PULL, turn)
                await step(Activity.CLOSE_TURN, turn)
            elif stage.has_open_pull:
                await self.wait_for_hint(await short_step(Activity.WATCH_PULL, attempt, float))
            elif not self.hinted:
                return

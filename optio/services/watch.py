"""One look at a task's pull request, and whatever follows from it."""

from datetime import UTC, datetime, timedelta
from typing import Any

from optio.db import runs
from optio.db.database import Database
from optio.db.tables import Run
from optio.domain import pull_loop
from optio.domain.ci_files import ci_files
from optio.domain.errors import Curable, Incurable
from optio.domain.pull_loop import Action, Memory, Merge, Policy, Rest, Wait
from optio.domain.pulls import MergeMethod, PullState, Snapshot
from optio.domain.repos import merges_automatically
from optio.domain.runs import ABOUT_THE_PULL, WATCHED, Attention, Move, State, ask_a_person
from optio.domain.text import cut, plain
from optio.domain.workflows import Attempt
from optio.forges.base import MergeRefused
from optio.services import repos
from optio.services.hosts import Hosts, Remote
from optio.settings import Settings


def is_watched(run: Run, attempt: int) -> bool:
    return run.attempt == attempt and run.state in WATCHED and run.pr_state is PullState.OPEN


def _heeds_the_pull(run: Run) -> bool:
    """A task that stopped for a reason of its own only notices its pull request ending."""
    return run.state is State.PR_OPENED or run.attention_reason in ABOUT_THE_PULL


class Watch:
    def __init__(self, db: Database, hosts: Hosts, settings: Settings) -> None:
        self._db, self._hosts, self._settings = db, hosts, settings
        self._busy_gap = timedelta(milliseconds=settings.pr_watch_interval)

    async def look(self, attempt: Attempt) -> float:
        """Returns the seconds until the next look."""
        async with self._db.autocommit() as tx:
            run = await runs.find(tx, attempt.run_id)
        if not run or not is_watched(run, attempt.number):
            return 0
        try:
            return await self._look(run)
        except Curable as error:
            return error.retry_after or self._busy_gap.total_seconds()
        except Incurable as error:
            await self._record(run, ask_a_person(Attention.PULL_UNREADABLE, str(error)), {})
            return self._busy_gap.total_seconds() * 2

    async def _look(self, run: Run) -> float:
        assert run.pr_number
        assert run.pr_memory
        remote, policy = await self._hosts.of(run), await self._policy(run)
        snapshot, now = await remote.forge.snapshot(run.pr_number), datetime.now(UTC)
        memory = pull_loop.remember(run.pr_memory, snapshot, policy, now)
        action = pull_loop.decide(snapshot, memory, policy, now)
        facts = _facts(snapshot, memory)
        if isinstance(action, Merge):
            action = await self._merge(run, remote, snapshot) if _heeds_the_pull(run) else Wait()
        if isinstance(action, Move) and action.to is State.COMPLETED:
            facts["pr_state"] = PullState.MERGED
        await self._record(run, action, facts)
        if facts["pr_state"] is not PullState.OPEN:
            return 0
        return pull_loop.next_look(memory, policy, now, self._busy_gap).total_seconds()

    async def _policy(self, run: Run) -> Policy:
        async with self._db.autocommit() as tx:
            repo = await repos.settings_of(tx, run)
        return Policy(
            auto_merge=merges_automatically(repo, run.options),
            required_checks=tuple(repo.required_checks),
            merge_without_checks=repo.merge_without_checks,
            grace=timedelta(milliseconds=self._settings.checks_grace_ms),
            settle=timedelta(milliseconds=self._settings.checks_settle_ms),
            timeout=timedelta(milliseconds=self._settings.checks_timeout_ms),
        )

    async def _merge(self, run: Run, remote: Remote, snapshot: Snapshot) -> Action:
        pull, branch = snapshot.pull, run.branch or ""
        await remote.mirror.refresh()
        heads = await remote.mirror.heads(pull.base_branch, branch)
        if heads.get(branch) != pull.head_sha or pull.base_branch not in heads:
            return Wait()  # the host's API lags behind its git
        if files := ", ".join(
            ci_files(await remote.mirror.changed(f"{heads[pull.base_branch]}...{pull.head_sha}"))
        ):
            return ask_a_person(
                Attention.MERGE_HELD, f"It changes CI files ({files}), so a person must merge it."
            )
        async with self._db.autocommit() as tx:
            if not _is_unchanged(await runs.find(tx, run.id), run):
                return Wait()
        try:
            await remote.forge.merge(pull.number, pull.head_sha, MergeMethod.SQUASH)
        except MergeRefused as refusal:
            if (await remote.forge.snapshot(pull.number)) != snapshot:
                return Wait()
            return ask_a_person(Attention.MERGE_HELD, str(refusal))
        return Move(State.COMPLETED, "auto_merged")

    async def _record(self, seen: Run, action: Action, facts: dict[str, Any]) -> None:
        async with self._db.transaction() as tx:
            run = await runs.find(tx, seen.id, lock=True)
            if not run or not _is_unchanged(run, seen):
                return
            if move := _move(run, action):
                await runs.transition(tx, run, move, **facts)
            elif any(getattr(run, name) != fact for name, fact in facts.items()):
                await runs.amend(tx, run, **facts)


def _is_unchanged(run: Run | None, seen: Run) -> bool:
    return run is not None and (run.state, run.attempt, run.queued_at) == (
        seen.state,
        seen.attempt,
        seen.queued_at,
    )


def _move(run: Run, action: Action) -> Move | None:
    if isinstance(action, Rest) and run.attention_reason in ABOUT_THE_PULL:
        return Move(State.PR_OPENED, "pr_recovered")
    if not isinstance(action, Move) or not action.allowed_from(run.state):
        return None
    if action.to is not State.NEEDS_ATTENTION:
        return action
    is_news = (action.trigger, runs.fit_message(action.message)) != (run.attention_reason, run.error_message)
    return action if is_news and _heeds_the_pull(run) else None


def _facts(snapshot: Snapshot, memory: Memory) -> dict[str, Any]:
    facts: dict[str, Any] = {"pr_state": snapshot.pull.state, "pr_memory": memory}
    if snapshot.pull.state is PullState.OPEN and snapshot.pull.head_sha == memory.head_sha:
        requests = "\n\n".join(review.body for review in pull_loop.change_requests(snapshot))
        facts |= {
            "pr_checks_status": pull_loop.checks_status(snapshot),
            "pr_review_status": pull_loop.review_status(snapshot),
            "pr_review_comments": cut(plain(requests), 20_000) or None,
        }
    return facts

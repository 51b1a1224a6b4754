"""One look at a task's pull request, and whatever follows from it."""

import math
import random
import statistics
import time
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import urlsplit

from optio.db import runs
from optio.db.database import Database
from optio.db.tables import Run
from optio.domain import pull_loop, pull_standing
from optio.domain.addresses import GitPlatform
from optio.domain.errors import Curable, Incurable, Invalid
from optio.domain.pull_loop import Action, Fix, Merge, Policy, Rest, StartReview, Wait
from optio.domain.pull_memory import Memory
from optio.domain.pull_standing import Family
from optio.domain.pulls import PullState, Snapshot
from optio.domain.repos import RepoSettings, merges_automatically
from optio.domain.runs import ABOUT_THE_PULL, WATCHED, Attention, Move, State, ask_a_person
from optio.domain.text import cut, plain
from optio.domain.workflows import Attempt
from optio.services.pulls import briefings, merging, repos, reviews
from optio.services.pulls.hosts import Hosts, Remote
from optio.services.runs import tasks
from optio.settings import Settings

GITEA_LAG = timedelta(seconds=5)
"""For a moment after a push, Gitea reports a conflict that is none, or merges a branch that is behind."""
LOOKS_PER_HOST = 32
"""At once. A look holds one of the worker's hundred places for workflows, and a host may hang."""


def is_watched(run: Run, attempt: int) -> bool:
    return run.attempt == attempt and run.state in WATCHED and run.pr_state is PullState.OPEN


def _heeds_the_pull(run: Run) -> bool:
    """A task that stopped for a reason of its own only notices its pull request ending."""
    return run.state is State.PR_OPENED or run.attention_reason in ABOUT_THE_PULL


class Watch:
    def __init__(self, db: Database, hosts: Hosts, settings: Settings) -> None:
        self._db, self._hosts, self._settings = db, hosts, settings
        self._busy_gap = timedelta(milliseconds=settings.pr_watch_interval)
        self._under_way_since = defaultdict[object, list[float]](list)

    async def look(self, attempt: Attempt) -> float:
        """Returns the seconds until the next look."""
        run = await runs.find(self._db, attempt.run_id)
        if not run or not is_watched(run, attempt.number):
            return 0
        others, now = self._under_way_since[urlsplit(run.repo_url).netloc], time.monotonic()
        if len(others) >= LOOKS_PER_HOST:  # a well host has room in a moment, and one that hangs has not
            return self._soon(1 + now - statistics.median(others))
        others.append(now)
        try:
            return await self._look(run)
        except Curable as error:
            return (error.retry_after or 0) + self._soon()
        except (Incurable, Invalid) as error:
            await self._record(run, ask_a_person(Attention.PULL_UNREADABLE, str(error)), {})
            return self._busy_gap.total_seconds() * 2
        finally:
            others.remove(now)

    def _soon(self, within_s: float = math.inf) -> float:
        """At random, or all that were turned away together would come back together."""
        return min(within_s, self._busy_gap.total_seconds()) * random.uniform(0.1, 1)

    async def _look(self, run: Run) -> float:
        assert run.pr_number
        assert run.pr_memory
        repo, family = await repos.settings_of(self._db, run), await reviews.family(self._db, run)
        remote, policy = await self._hosts.of(run), self._policy(run, repo)
        shown, now = await remote.forge.snapshot(run.pr_number), datetime.now(UTC)
        snapshot = pull_standing.trusting(shown, repo.trusted_bots)
        memory = pull_loop.remember(run.pr_memory, snapshot, policy, now)
        action = pull_loop.decide(snapshot, family, memory, policy, now)
        facts = _facts(snapshot, family, memory)
        if not _heeds_the_pull(run):
            action = action if isinstance(action, Move) else Rest()
        elif isinstance(action, Fix):
            facts |= await _brief(run, remote, snapshot, memory, action)
            action = action.move
        elif not isinstance(action, Wait):
            facts["pr_memory"] = memory.model_copy(update={"briefing": None})
        if isinstance(action, Merge):
            action = await merging.merge(self._db, run, family, remote, shown, repo.merge_method)
        if isinstance(action, Move) and action.to is State.COMPLETED:
            facts["pr_state"] = PullState.MERGED
        await self._record(run, action, facts)
        if facts["pr_state"] is not PullState.OPEN:
            return 0
        gap = pull_loop.next_look(memory, policy, now, self._busy_gap)
        is_undecided = isinstance(action, Wait) or pull_loop.is_unsure(snapshot, memory, policy, now)
        return (min(gap, policy.settle) if is_undecided else gap).total_seconds()

    def _policy(self, run: Run, repo: RepoSettings) -> Policy:
        return Policy(
            auto_merge=merges_automatically(repo, run.options),
            required_checks=tuple(repo.required_checks),
            merge_without_checks=repo.merge_without_checks,
            grace=timedelta(milliseconds=self._settings.checks_grace_ms),
            settle=timedelta(milliseconds=self._settings.checks_settle_ms),
            timeout=timedelta(milliseconds=self._settings.checks_timeout_ms),
            host_lag=GITEA_LAG if run.git_platform is GitPlatform.GITEA else timedelta(),
            max_resumes=(repo.max_auto_resumes or self._settings.max_auto_resumes) if repo.auto_resume else 0,
            review=repo.automatic_review,
            needs_approval=repo.review_enabled,
        )

    async def _record(self, seen: Run, action: Action, facts: dict[str, Any]) -> None:
        async with self._db.transaction() as tx:
            run = await runs.find(tx, seen.id, lock=True)
            if not run or not merging.is_unchanged(run, seen):
                return
            if move := _move(run, action):
                await runs.transition(tx, run, move, **facts)
            elif any(getattr(run, name) != fact for name, fact in facts.items()):
                await runs.amend(tx, run, **facts)
            if isinstance(action, StartReview):
                await reviews.start_unless_begun(tx, run, action.head_sha)
            elif facts.get("pr_state", PullState.OPEN) is not PullState.OPEN:
                await tasks.cancel_reviews(tx, run)


async def _brief(run: Run, remote: Remote, snapshot: Snapshot, memory: Memory, fix: Fix) -> dict[str, Any]:
    """The changes to the run that prepare its agent's next turn."""
    briefing, resumes = memory.briefing, fix.move.to is State.QUEUED
    if not briefing or briefing.about != fix.trouble.keys:
        briefing = await briefings.gather(
            remote.forge, snapshot.pull, run.branch or "", fix.trouble, memory.heard
        )
    memory = memory.model_copy(update={"briefing": briefing, "resumes": memory.resumes + resumes})
    if not resumes:
        return {"pr_memory": memory}
    # What the old conversation knows of the files is out of date once the base is merged in.
    session_id = None if fix.trouble.conflict else run.session_id
    return {"pr_memory": memory, "feedback": briefing.text, "mishaps": 0, "session_id": session_id}


def _move(run: Run, action: Action) -> Move | None:
    if isinstance(action, Rest | StartReview) and run.attention_reason in ABOUT_THE_PULL:
        return Move(State.PR_OPENED, "pr_recovered")
    if not isinstance(action, Move) or not action.allowed_from(run.state):
        return None
    if action.to is not State.NEEDS_ATTENTION:
        return action
    is_news = (action.trigger, runs.fit_message(action.message)) != (run.attention_reason, run.error_message)
    return action if is_news and _heeds_the_pull(run) else None


def _facts(snapshot: Snapshot, family: Family, memory: Memory) -> dict[str, Any]:
    facts: dict[str, Any] = {"pr_state": snapshot.pull.state, "pr_memory": memory}
    if snapshot.pull.state is PullState.OPEN and snapshot.pull.head_sha == memory.head_sha:
        own = family.review_of(memory.head_sha)
        requests = [review.body for review in pull_standing.change_requests(snapshot)]
        requests += [own.opinion.summary] if own and own.opinion and not own.opinion.approves else []
        facts |= {
            "repo_branch": snapshot.pull.base_branch,  # a person may have changed it
            "pr_checks_status": pull_standing.checks_status(snapshot),
            "pr_review_status": pull_standing.review_status(snapshot, own),
            "pr_review_comments": cut(plain("\n\n".join(requests)), 20_000) or None,
        }
    return facts

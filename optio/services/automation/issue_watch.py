"""Turning issues into tasks. A webhook only brings the next reading forward, so the rules are the same."""

import asyncio
import hashlib
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from sqlalchemy import delete, func, select, update
from sqlalchemy.dialects.postgresql import insert

from optio.db import tickets, triggers
from optio.db.columns import seconds_until
from optio.db.database import Queries
from optio.db.tables import Definition, IssueWatch, Repo, Trigger
from optio.domain.definitions import Blueprint
from optio.domain.errors import Incurable, Invalid
from optio.domain.issues import Issue, ticket_params
from optio.domain.triggers import Fate, Receipt, TicketTrigger, TriggerType
from optio.forges.issues import Issues
from optio.services.automation import spawning
from optio.services.chores import log_setback
from optio.services.core import Core
from optio.services.pulls import assigning, repos

OVERLAP = timedelta(minutes=5)
"""Each reading goes back this far, since a host's lists can lag behind its changes."""
REPOS_AT_ONCE = 8
KEPT_REFUSALS = 200


@dataclass(frozen=True)
class _Rule:
    """One way in which an issue asks for a task."""

    label: str | None
    """With none, by being opened."""
    trigger: Trigger | None = None
    """With none, it is the repo's `ticketLabel`."""

    @property
    def since(self) -> datetime | None:
        """A trigger with no labels must not set agents on a whole backlog. Hosts count whole seconds."""
        active_since = self.trigger.active_since if self.trigger and not self.label else None
        return active_since and active_since.replace(microsecond=0)

    def matches(self, issue: Issue) -> bool:
        return issue.has(self.label) if self.label else issue.created_at >= (self.since or issue.created_at)


@dataclass
class _Wanted:
    repo: Repo
    rules: list[_Rule] = field(default_factory=list)
    """The first that an issue meets takes it."""
    versions: list[datetime | None] = field(default_factory=list)

    @property
    def digest(self) -> str:
        return hashlib.sha256(repr([self.repo.updated_at, *self.versions]).encode()).hexdigest()


class IssueWatcher:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._gap = timedelta(milliseconds=2 * core.settings.pr_watch_interval)

    async def read_due(self) -> float | None:
        """Returns the seconds until the next is due."""
        wanted = await _wanted(self._core.db)
        await self._core.db.execute(delete(IssueWatch).where(IssueWatch.lane.not_in(wanted)))
        due = await self._claim(self._core.db, wanted) if wanted else []
        turns = asyncio.Semaphore(REPOS_AT_ONCE)

        async def read(watch: IssueWatch) -> None:
            try:
                async with turns:
                    await self._read(wanted[watch.lane], watch)
            except Exception as error:  # one repo must not hold up the rest
                log_setback(f"Reading the issues of {wanted[watch.lane].repo.repo_url}", error)

        await asyncio.gather(*map(read, due))
        return await self._core.db.value(select(seconds_until(IssueWatch.due_at)))

    async def _claim(self, db: Queries, wanted: dict[str, _Wanted]) -> list[IssueWatch]:
        """Moving `due_at` on is what shares the repos among workers."""
        later = func.now() + self._gap
        rows = [{"lane": lane, "rules": wanted[lane].digest, "due_at": later} for lane in sorted(wanted)]
        new = insert(IssueWatch).values(rows)
        restarting = new.on_conflict_do_update(
            index_elements=["lane"],
            set_={"rules": new.excluded.rules, "due_at": later, "read_up_to": None},
            where=IssueWatch.rules != new.excluded.rules,
        )
        claimed = {watch.lane: watch for watch in await db.all(restarting.returning(IssueWatch))}
        due = update(IssueWatch).where(IssueWatch.due_at <= func.now(), IssueWatch.lane.in_(wanted))
        claimed |= {
            watch.lane: watch for watch in await db.all(due.values(due_at=later).returning(IssueWatch))
        }
        return list(claimed.values())

    async def _read(self, wanted: _Wanted, watch: IssueWatch) -> None:
        repo = wanted.repo
        remote = await self._core.hosts.of_repo(repo, None)
        host, resume_at = remote.forge.issues, watch.read_up_to and watch.read_up_to - OVERLAP
        queries = {(rule.label, resume_at or rule.since) for rule in wanted.rules}
        found = {issue.number: issue for query in queries for issue in await host.changed(*query)}
        if not found:
            return
        taken = await tickets.takers(self._core.db, repos.tracker_of(repo), list(found))
        refusals = dict(watch.refusals or {})
        for number in sorted(found.keys() - taken.keys()):
            offer = _Offer(self._core, repo, host, found[number], refusals.pop(str(number), None))
            if refusal := await offer.make(wanted.rules):
                refusals[str(number)] = refusal
        progress = {
            "read_up_to": max(issue.updated_at for issue in found.values()),
            "refusals": {number: refusals[number] for number in sorted(refusals, key=int)[-KEPT_REFUSALS:]},
        }
        if any(getattr(watch, name) != value for name, value in progress.items()):
            unchanged = (IssueWatch.lane == watch.lane) & (IssueWatch.rules == watch.rules)
            await self._core.db.execute(update(IssueWatch).where(unchanged).values(progress))


@dataclass(frozen=True)
class _Offer:
    """Of one issue that has no task, to the rules."""

    core: Core
    repo: Repo
    host: Issues
    issue: Issue
    last_refusal: str | None

    async def make(self, rules: list[_Rule]) -> str | None:
        """Returns why it got no task, if it asked for one."""
        refused: tuple[_Rule, Fate, str] | None = None
        for rule in (rule for rule in rules if rule.matches(self.issue)):
            try:
                if not (doubt := await self._doubt(rule)):
                    await (self._fire(rule.trigger) if rule.trigger else self._submit())
                    return None
            except (Incurable, Invalid) as error:
                refused = rule, Fate.FAILED, str(error)
                break
            refused = refused or (rule, Fate.REFUSED, doubt)
        if not refused:
            return None
        rule, outcome, reason = refused
        if rule.trigger and reason != self.last_refusal:
            async with self.core.db.transaction() as tx:
                if await triggers.lock_active(tx, rule.trigger.id):
                    receipt = Receipt(outcome=outcome, reason=f"{self.issue.url}: {reason}")
                    await triggers.record(tx, rule.trigger.id, receipt)
        return reason

    async def _doubt(self, rule: _Rule) -> str | None:
        """A label proves nothing by itself: an issue template adds labels for anyone."""
        who, did = self.issue.author, "opened the issue"
        if rule.label:
            who = (await self.host.labellers(self.issue.number)).get(rule.label.casefold())
            did = f"added the label {rule.label}"
        if not who:
            return f"The host does not say who {did}."
        may_steer = await assigning.may_steer(self.host, who, self.repo.settings.trusted_bots)
        if may_steer is None:
            return (
                f"{who} {did}, but the host does not say whether they have write access. "
                "Gitea tells that only to an admin of the repo."
            )
        return None if may_steer else f"{who} {did}, but has no write access and is not in trustedBots."

    async def _submit(self) -> None:
        draft = await assigning.draft_of(self.repo, self.host, self.issue)
        async with self.core.db.transaction() as tx:
            if not await tickets.lock(tx, repos.tracker_of(self.repo), self.issue.number):
                await assigning.submit(tx, draft, "ticket_sync")

    async def _fire(self, trigger: Trigger) -> None:
        tracker, issue = repos.tracker_of(self.repo), self.issue
        async with self.core.db.transaction() as tx:
            if await tickets.lock(tx, tracker, issue.number):
                return
            if not (active := await triggers.lock_active(tx, trigger.id)):
                return  # the rules have changed, so the issue is read again
            definition, _ = active
            params = ticket_params(tracker.platform, issue, await spawning.params_schema(tx, definition))
            firing = spawning.Firing(params, trigger_id=trigger.id, ticket=(tracker.platform, issue))
            target = tracker.repo_url if isinstance(definition.settings, Blueprint) else ""
            [result] = await spawning.spawn_for(tx, definition, firing, [target])
            if not result.run_id:
                raise Invalid(result.reason)
            await tickets.add(tx, tracker, issue.number, result.run_id)
            await triggers.record(tx, trigger.id, Receipt.of([result]))


async def _wanted(db: Queries) -> dict[str, _Wanted]:
    """By lane, the repos whose issues are to be read."""
    is_active = (Trigger.type == TriggerType.TICKET) & Trigger.active_since.is_not(None)
    active = await db.all(select(Trigger).where(is_active).order_by(Trigger.created_at))
    owners = select(Definition).where(Definition.id.in_({trigger.definition_id for trigger in active}))
    definitions = {each.id: each for each in await db.all(owners)} if active else {}
    has_label = func.jsonb_extract_path_text(Repo.settings, "ticketLabel").is_not(None)
    has_triggers = Repo.workspace_id.in_({each.workspace_id for each in definitions.values()})
    found = [_Wanted(repo) for repo in await db.all(select(Repo).where(has_label | has_triggers))]
    for wanted in found:
        for trigger in active:
            assert isinstance(trigger.settings, TicketTrigger)
            definition, labels = definitions.get(trigger.definition_id), trigger.settings.config.labels
            if definition and _covers(definition, trigger.settings, wanted.repo):
                wanted.rules += [_Rule(label, trigger) for label in labels] or [_Rule(None, trigger)]
                wanted.versions += [definition.updated_at, trigger.updated_at, trigger.active_since]
        wanted.rules.sort(key=lambda rule: not rule.label)
        if label := wanted.repo.settings.ticket_label:
            wanted.rules.append(_Rule(label))
    return {wanted.repo.lane: wanted for wanted in found if wanted.rules}


def _covers(definition: Definition, trigger: TicketTrigger, repo: Repo) -> bool:
    config, settings = trigger.config, definition.settings
    return (
        (definition.workspace_id, config.source) == (repo.workspace_id, repo.git_platform)
        and (not config.repos or repo.repo_url in config.repos)
        and (not isinstance(settings, Blueprint) or repo.repo_url in settings.repos)
    )

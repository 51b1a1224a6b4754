"""Turns GitHub's check runs, check suites and statuses for one commit into one list of checks."""

from collections import defaultdict
from collections.abc import Hashable, Iterator

from optio.domain.encoding import Json
from optio.domain.pulls import Check, CheckState

_OUTCOMES = {
    **dict.fromkeys(("success", "neutral", "skipped"), CheckState.PASSED),
    **dict.fromkeys(("failure", "error", "timed_out", "startup_failure"), CheckState.FAILED),
    **dict.fromkeys(("cancelled", "stale", "action_required"), CheckState.HALTED),
}


def may_be_rerun(runs: list[Json], suites: list[Json]) -> bool:
    """Whether the workflow runs are worth a request. Where all has passed, no rerun changes the result."""
    own = list(filter(_is_actions, suites))
    return bool(own) and any(_state(each) is not CheckState.PASSED for each in (*runs, *own))


def _is_actions(suite: Json) -> bool:
    return (suite["app"] or {}).get("slug") == "github-actions"


def from_statuses(statuses: list[Json]) -> Iterator[Check]:
    for status in statuses:
        state = _OUTCOMES.get(status["state"], CheckState.PENDING)
        yield Check(status["context"], state, status["target_url"], status["description"] or "")


def from_runs(runs: list[Json], suites: list[Json], workflow_runs: list[Json]) -> Iterator[Check]:
    """Running a workflow again makes a new suite, and the old one stays listed with its failures."""
    workflows = {run.get("check_suite_id"): run for run in workflow_runs}

    def origin(suite_id: int) -> Hashable:
        # Two workflows may share a job name, so a suite of unknown origin replaces no other.
        run = workflows.get(suite_id)
        return (run["workflow_id"], run["event"], run["head_branch"]) if run else suite_id

    newest: dict[tuple[Hashable, str | None], int] = defaultdict(int)  # the suite for a job, or for them all
    states: dict[int, set[CheckState]] = defaultdict(set)
    for run in runs:
        states[_suite_id(run)].add(_state(run))
        if run["conclusion"] != "skipped":  # it checked nothing, so it clears no failure
            for job in (run["name"], None):
                key = (origin(_suite_id(run)), job)
                newest[key] = max(newest[key], _suite_id(run))

    for run in runs:
        if _suite_id(run) >= newest[origin(_suite_id(run)), run["name"]]:
            summary = "\n".join(filter(None, map(run["output"].get, ("title", "summary", "text"))))
            yield Check(run["name"], _state(run), run["html_url"], summary, run["id"])

    # A suite can say what no run does: its workflow file is broken, or more jobs are to come.
    for suite in suites:
        state = _state(suite)
        says_more = state is not CheckState.PASSED and states[suite["id"]] <= {CheckState.PASSED}
        means_it = _is_actions(suite) or state is CheckState.FAILED  # other Apps leave suites queued forever
        if says_more and means_it and suite["id"] >= newest[origin(suite["id"]), None]:
            source = workflows.get(suite["id"]) or suite["app"] or {}
            yield Check(source.get("name") or "Check suite", state, source.get("html_url"))


def _suite_id(run: Json) -> int:
    return int((run["check_suite"] or {"id": 0})["id"])


def _state(run_or_suite: Json) -> CheckState:
    if run_or_suite["status"] != "completed":
        return CheckState.PENDING
    return _OUTCOMES.get(run_or_suite["conclusion"], CheckState.PENDING)

"""Where a run is in its pipeline."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from optio.db.tables import Run
from optio.domain.runs import STOPPED_SHORT, Kind, State, TaskType

Progress = Literal["done", "current", "stopped", "skipped", "ahead"]

_CHECKS, _REVIEW = 3, 4
_PLACES = {State.PROVISIONING: 1, State.RUNNING: 2, State.PR_OPENED: _CHECKS}


class Stage(NamedTuple):
    name: str
    mark: Progress


def stages(run: Run, history: Sequence[State]) -> list[Stage]:
    """`history` holds the states that it has been in, oldest first."""
    opens_a_pull = run.kind is Kind.REPO_TASK and run.task_type is not TaskType.REVIEW
    names = ["Queued", "Setup", "Agent", "Done"]
    if opens_a_pull and (run.pr_url or run.state is not State.COMPLETED):
        names[3:] = ["Checks", "Review", "Merged"]
    *_, going = (state for state in (State.QUEUED, *history, run.state) if state not in STOPPED_SHORT)
    place = len(names) if going is State.COMPLETED else _PLACES.get(going, 0)
    if going is State.PR_OPENED and run.pr_checks_status == "passing":
        place = _REVIEW + (run.pr_review_status == "approved")
    marks: list[Progress] = ["done" if index < place else "ahead" for index in range(len(names))]
    if place < len(names):
        marks[place] = "stopped" if run.state in STOPPED_SHORT else "current"
    if "Checks" in names:
        if place > _CHECKS and run.pr_checks_status != "passing":
            marks[_CHECKS] = "skipped"
        if place > _REVIEW and run.pr_review_status != "approved":
            marks[_REVIEW] = "skipped"
    return list(map(Stage, names, marks))

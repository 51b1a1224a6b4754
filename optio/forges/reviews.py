"""Reduces a pull request's whole history of reviews to what each reviewer says now."""

from collections.abc import Iterable, Mapping

from optio.domain.encoding import Json
from optio.domain.pulls import Verdict
from optio.forges.replies import login_of


def standing(history: Iterable[Json], verdicts: Mapping[str, Verdict]) -> list[Json]:
    """Each reviewer's last verdict unless it was dismissed, or else their last comment; oldest first."""
    comments: dict[str | int, Json] = {}
    rulings: dict[str | int, Json] = {}
    for review in history:
        reviewer, verdict = login_of(review["user"]) or review["id"], verdicts.get(review["state"])
        if verdict is Verdict.COMMENTED:
            comments[reviewer] = review
        elif review["state"] == "DISMISSED" or review.get("dismissed"):
            rulings.pop(reviewer, None)
        elif verdict:
            rulings[reviewer] = review
    return sorted((comments | rulings).values(), key=lambda review: review["id"])


def unwithdrawn(history: Iterable[Json], verdicts: Mapping[str, Verdict], reviewer: str) -> list[Json]:
    """One reviewer's submitted reviews since they last approved, without those that were dismissed."""
    found: list[Json] = []
    for review in history:
        if login_of(review["user"]) == reviewer and (verdict := verdicts.get(review["state"])):
            found = [] if verdict is Verdict.APPROVED else [*found, review]
    # Gitea also marks a change request as dismissed when its author makes another.
    last_request = max((each["id"] for each in found if each["state"] == "REQUEST_CHANGES"), default=0)
    return [review for review in found if not review.get("dismissed") or review["id"] < last_request]

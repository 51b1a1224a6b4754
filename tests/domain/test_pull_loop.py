from dataclasses import replace
from datetime import timedelta

import pytest

from optio.domain.pull_loop import Merge, Policy, Rest, Wait, decide, pushed, remember
from optio.domain.pulls import Check, CheckState, Mergeability, Pull, PullState, Review, Snapshot, Verdict
from optio.domain.runs import Attention, Move
from tests.domain import utc

START = utc("2027-01-04")
POLICY = Policy(
    auto_merge=True,
    required_checks=(),
    merge_without_checks=False,
    grace=timedelta(seconds=60),
    settle=timedelta(seconds=10),
    timeout=timedelta(seconds=600),
)
MERGE = Merge("ours")
OBJECTION = Review(1, "ada", Verdict.CHANGES_REQUESTED, "", trusted=True)


def seen(checks="passed", mergeability="clean", *, head="ours", state="open", draft=False, reviews=()):
    return Snapshot(
        Pull(1, "url", PullState(state), head, "main", draft),
        Mergeability(mergeability),
        tuple(Check(f"ci{n}", CheckState(check)) for n, check in enumerate(checks.split())),
        reviews,
    )


def steady(snapshot, seconds=10):
    return {0: snapshot, seconds: snapshot}


# Each case: what was seen at which second after the push, changes to the policy, and the last decision.
CASES = {
    "green": (steady(seen()), {}, MERGE),
    "green only just": (steady(seen(), 9), {}, Wait()),
    "another check appears": ({0: seen(), 10: seen("passed passed")}, {}, Wait()),
    "no auto-merge": (steady(seen()), {"auto_merge": False}, Rest()),
    "draft": (steady(seen(draft=True)), {}, Rest()),
    "merged by a person": ({0: seen("failed", state="merged")}, {}, "pr_merged"),
    "closed": ({0: seen(state="closed")}, {}, "pr_closed"),
    "failing": ({0: seen("pending failed")}, {}, Attention.CI_FAILING),
    "pending": (steady(seen("passed pending")), {}, Rest()),
    "pending too long": (steady(seen("pending"), 600), {}, Attention.UNCHECKED),
    "halted": (steady(seen("passed halted")), {}, Attention.UNCHECKED),
    "a required check is absent": (steady(seen()), {"required_checks": ("lint",)}, Rest()),
    "a required check in another case": (steady(seen()), {"required_checks": ("CI0",)}, MERGE),
    "no checks yet": (steady(seen("")), {"merge_without_checks": True}, Rest()),
    "no checks ever": (steady(seen(""), 60), {}, Attention.UNCHECKED),
    "no checks, as allowed": (steady(seen(""), 60), {"merge_without_checks": True}, MERGE),
    "a late objection": ({0: seen(), 10: seen(reviews=(OBJECTION,))}, {}, Attention.CHANGES_REQUESTED),
    "a stranger's objection": (steady(seen(reviews=(replace(OBJECTION, trusted=False),))), {}, MERGE),
    "a passing conflict": ({0: seen(), 10: seen("passed", "conflict")}, {}, Wait()),
    "a lasting conflict": (steady(seen("passed", "conflict")), {}, Attention.CONFLICTS),
    "mergeability unknown": (steady(seen("passed", "unknown")), {}, Wait()),
    "behind": (steady(seen("passed", "behind")), {}, Attention.MERGE_HELD),
    "blocked": (steady(seen("passed", "blocked")), {}, Attention.MERGE_HELD),
    "the host still shows the commit before": (steady(seen(head="old"), 59), {}, Wait()),
    "a person has just pushed": ({0: seen(), 20: seen(head="theirs")}, {}, Wait()),
    "their commit is green": ({0: seen(), 20: seen(head="new"), 30: seen(head="new")}, {}, Merge("new")),
}


@pytest.mark.parametrize(("looks", "changes", "expected"), CASES.values(), ids=CASES)
def test_what_a_pull_request_needs_next(looks, changes, expected):
    memory, policy = pushed("ours", START), replace(POLICY, **changes)
    for second, snapshot in looks.items():
        now = START + timedelta(seconds=second)
        memory = remember(memory, snapshot, policy, now)
    action = decide(snapshot, memory, policy, now)
    assert (action.trigger if isinstance(action, Move) else action) == expected

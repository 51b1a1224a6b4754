"""What the pages work out for themselves."""

from types import SimpleNamespace
from uuid import UUID

import pytest

from optio.domain.diffs import files_of
from optio.domain.runs import Kind, State, TaskType
from optio.settings import Settings
from optio.web.stages import stages
from optio.web.task import temporal_url
from optio.web.wording import label

MARKS = {"done": "+", "current": ">", "stopped": "!", "skipped": "-", "ahead": "."}
OPENED = "queued provisioning running pr_opened"


@pytest.mark.parametrize(
    ("kind", "history", "checks", "review", "marks"),
    [
        (Kind.REPO_TASK, "waiting_on_deps", None, None, ">....."),
        (Kind.REPO_TASK, "queued cancelled", None, None, "!....."),
        (Kind.REPO_TASK, "queued provisioning running needs_attention cancelled", None, None, "++!..."),
        (Kind.REPO_TASK, "queued provisioning running completed", None, None, "++++"),
        (Kind.REPO_TASK, f"{OPENED} needs_attention", "failing", "none", "+++!.."),
        (Kind.REPO_TASK, f"{OPENED} queued provisioning", "failing", "none", "+>...."),
        (Kind.REPO_TASK, OPENED, "passing", "none", "++++>."),
        (Kind.REPO_TASK, OPENED, "passing", "approved", "+++++>"),
        (Kind.REPO_TASK, f"{OPENED} completed", "failing", "none", "+++--+"),
        (Kind.STANDALONE_RUN, "queued provisioning failed", None, None, "+!.."),
    ],
)
def test_a_stage_is_done_only_if_it_was_passed(kind, history, checks, review, marks):
    states = [State(name) for name in history.split()]
    pull = {"pr_url": checks, "pr_checks_status": checks, "pr_review_status": review}
    run = SimpleNamespace(kind=kind, task_type=TaskType.CODING, state=states[-1], **pull)
    assert "".join(MARKS[stage.mark] for stage in stages(run, states)) == marks


@pytest.mark.parametrize(
    ("trigger", "words"),
    [
        ("auto_resume_ci_failing", "Resumed: checks failing"),
        ("pr_merged", "PR merged"),
        ("over_budget", "Over budget"),
    ],
)
def test_a_trigger_is_put_into_words(trigger, words):
    assert label(trigger) == words


def test_a_task_links_to_the_workflow_of_its_attempt():
    run = SimpleNamespace(id=UUID(int=1), attempt=2, sandbox_id=UUID(int=2), started_at=None)
    settings = Settings(temporal_ui_url="https://temporal.invalid/", temporal_namespace="a b")
    assert (
        temporal_url(settings, run) == f"https://temporal.invalid/namespaces/a%20b/workflows/task-{run.id}-2"
    )
    assert temporal_url(Settings(temporal_ui_url=None), run) is None


def test_lines_of_a_diff_are_numbered_and_never_taken_for_headers():
    patch = (
        "diff --git a/my b/file b/my b/file\n--- a/my b/file\n+++ b/my b/file\n@@ -7,2 +9,2 @@ def f\n"
        " diff --git a/x b/x\n--- dashes\n+++ pluses\x0c\r\n\\ No newline at end of file\n"
        "diff --git a/old b/newer\nsimilarity index 100%\nrename from old\nrename to newer\n"
    )
    edited, renamed = files_of(patch)
    assert (edited.path, edited.additions, edited.deletions) == ("my b/file", 1, 1)
    assert edited.lines[1:] == [
        ("same", 7, 9, "diff --git a/x b/x"),
        ("removed", 8, None, "-- dashes"),
        ("added", None, 10, "++ pluses\x0c\r"),
    ]
    assert (renamed.path, renamed.notes) == ("newer", ["renamed from old"])

"""What a repo task's agent is told."""

from dataclasses import dataclass
from uuid import UUID

from optio.domain.templates import render
from optio.domain.text import cut, first_line

TASK_FILE = ".optio/task.md"
CARRY_ON = "Carry on with the task from where you stopped."

PLAN_FIRST = (
    "For now, only plan. Read the code, change nothing, and answer with a short plan: what you would change, "
    "where, and how you would test it. A person will read it before you go on."
)

WRAPPER = """\
You are working alone on {{REPO_NAME}}, in a checkout of the branch {{BRANCH_NAME}}.
Nobody can answer questions. Your task is below, and in {{TASK_FILE}}.

1. Read the repo's own instructions and the code around the task.
2. Write a test that shows the problem, where the repo has tests. Then make the change.
3. Run the tests and linters that the repo uses, and fix what you broke.
4. Commit on this branch. Leave other branches alone, and never rewrite a commit that was pushed.
5. Write the pull request into {{PULL_REQUEST_FILE}}: its title on the first line, then its description.
6. End with a short account of what you did. If nothing needs changing, change nothing and say why.

Optio then pushes the branch, opens the {{#if DRAFT_PR}}draft {{/if}}pull request and watches its checks. \
You have no access to the git host's API.
{{#if CI_CHANGES_ALLOWED}}{{else}}A change to CI configuration, such as .github/workflows, will be refused.
{{/if}}"""


@dataclass(frozen=True)
class RepoAssignment:
    task_id: UUID
    title: str
    prompt: str
    repo_name: str
    branch: str
    base_branch: str
    pull_request_file: str
    issue_number: str | None
    auto_merge: bool
    draft: bool
    ci_changes_allowed: bool
    planning: bool = False

    def task_file(self) -> str:
        return f"# {first_line(self.title, 500)}\n\n{self.prompt}\n\n---\nOptio task {self.task_id}\n"

    def wrapped(self, wrapper: str) -> str:
        values = {
            "TASK_FILE": TASK_FILE,
            "TASK_ID": str(self.task_id),
            "TASK_TITLE": self.title,
            "REPO_NAME": self.repo_name,
            "BRANCH_NAME": self.branch,
            "BASE_BRANCH": self.base_branch,
            "PULL_REQUEST_FILE": self.pull_request_file,
            "ISSUE_NUMBER": self.issue_number,
            "AUTO_MERGE": self.auto_merge,
            "DRAFT_PR": self.draft,
            "CI_CHANGES_ALLOWED": self.ci_changes_allowed,
            "PLANNING_MODE": self.planning,
        }
        instructions = render(wrapper, values).text.strip()
        if self.planning:
            instructions += f"\n\n{PLAN_FIRST}"
        return f"{instructions}\n\n{self.task_file()}"


def plan_approved(plan: str, reply: str | None) -> str:
    opening = f"A person has read your plan. Now carry it out, with any changes that they ask for.\n{plan}"
    return f"{opening}\n\n{reply}" if reply else opening


def turn_prompt(task: str, feedback: str | None, *, remembers_task: bool) -> str:
    if feedback is None:
        return task
    if remembers_task:
        return feedback
    return f"{feedback}\n\n---\nAs background, the task as it was set:\n\n{task}"


def pull_text(written: str, title: str, answer: str | None) -> tuple[str, str]:
    """The pull request's title and body: what the agent wrote, or else the task's title and its answer."""
    heading, _, body = written.removeprefix("\ufeff").strip().partition("\n")
    return first_line(heading.removeprefix("# ") or title, 250), cut(body.strip() or answer or "", 60_000)

"""A repo's settings, and the choices that one task may make for itself."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from optio.domain.agents import AgentChoice, AgentName, Recipe, with_agent_settings
from optio.domain.equipment import Equipment, Grants, Supported
from optio.domain.errors import Invalid
from optio.domain.pulls import MergeMethod
from optio.domain.reviews import ReviewTrigger
from optio.domain.templates import Template
from optio.domain.values import AnyCase, MaxTurns, ModelName, Name, ShellScript, narrowed

DEFAULT_MAX_TURNS = 250
DEFAULT_REVIEW_TURNS = 30

_CLAUDE_ALIASES = ("opus", "sonnet", "haiku")


class RepoSettings(Equipment):
    max_concurrent_tasks: int = Field(2, ge=1, le=50)

    auto_merge: bool = False
    merge_method: Annotated[MergeMethod, AnyCase] | None = None
    """By default, the first of squash, merge and rebase that the host allows."""
    auto_resume: bool = False
    """Have the agent fix failing checks, requested changes and conflicts without being asked."""
    max_auto_resumes: int | None = Field(None, ge=1, le=100)
    trusted_bots: Annotated[list[Name], Field(max_length=100)] = Field(default_factory=list)
    """Logins, such as `reviewer[bot]`, whose reviews count like those of people with write access."""
    cautious_mode: bool = False
    """Open draft pull requests, and never merge."""
    required_checks: Annotated[list[Name], Field(max_length=100)] = Field(default_factory=list)
    """Checks that must have reported before an automatic merge."""
    merge_without_checks: bool = False
    """The repo has no CI, so a commit that gets no check may be merged."""
    allow_ci_changes: bool = False
    """Let agents push changes to CI configuration. Those are still never merged automatically."""

    review_enabled: bool = False
    """Have a second agent review each commit of a pull request. An automatic merge needs its approval."""
    review_trigger: Annotated[ReviewTrigger, AnyCase] = ReviewTrigger.ON_CI_PASS
    review_agent_type: AgentChoice | None = None
    review_model: ModelName | None = "sonnet"
    """One of Claude Code's aliases is ignored for other agents."""
    review_command: ShellScript | None = None
    """For a review agent of type `command`: the shell line."""
    review_prompt_template: Template | None = None
    max_turns_review: MaxTurns | None = None
    test_command: Annotated[str, Field(max_length=1000)] | None = None
    """Told to the review agent."""
    planning_mode_enabled: bool = False
    """A task's agent first writes a plan, and changes nothing until a person resumes it."""

    ticket_label: Name | None = None
    """An issue that gets this label becomes a task."""
    default_agent_type: AgentChoice = AgentName.CLAUDE_CODE
    prompt_template_override: Template | None = None
    max_turns_coding: MaxTurns | None = None

    @property
    def slots(self) -> int:
        return min(self.max_concurrent_tasks, self.places)

    @property
    def automatic_review(self) -> ReviewTrigger:
        return self.review_trigger if self.review_enabled else ReviewTrigger.MANUAL

    @property
    def effective_review_agent_type(self) -> AgentName:
        return self.review_agent_type or self.default_agent_type

    @property
    def effective_review_model(self) -> str | None:
        is_claude = self.effective_review_agent_type is AgentName.CLAUDE_CODE
        return None if self.review_model in _CLAUDE_ALIASES and not is_claude else self.review_model

    @property
    def review_turns(self) -> int:
        return self.max_turns_review or DEFAULT_REVIEW_TURNS

    def require_reviewer(self) -> None:
        if self.effective_review_agent_type is AgentName.COMMAND and not self.review_command:
            raise Invalid("A review agent of type `command` needs the shell line to run, in reviewCommand.")

    @model_validator(mode="after")
    def _reviewer_can_run(self) -> Self:
        if self.review_enabled:
            self.require_reviewer()
        return self


class TaskOptions(Supported):
    """Each of these, when set, takes the place of the repo's setting."""

    command: ShellScript | None = None
    """For agent type `command`: the shell line. It is never templated."""
    model: ModelName | None = None
    max_turns: MaxTurns | None = None
    auto_merge: bool | None = None
    allow_no_change: bool = False
    """Finding nothing to change completes the task, and asks for nobody."""

    @property
    def options(self) -> "TaskOptions":
        return narrowed(self, TaskOptions)


def merges_automatically(repo: RepoSettings, task: TaskOptions) -> bool:
    return not repo.cautious_mode and (repo.auto_merge if task.auto_merge is None else task.auto_merge)


def repo_recipe(agent_type: AgentName, repo: RepoSettings, task: TaskOptions, blueprint: Grants) -> Recipe:
    recipe = Recipe(
        agent_type=agent_type,
        command=task.command or repo.command,
        model=task.model,
        max_turns=task.max_turns or repo.max_turns_coding or DEFAULT_MAX_TURNS,
        secrets=sorted({*repo.secrets, *blueprint.secrets}),
        mcp_servers=repo.mcp_servers | blueprint.mcp_servers,
        stall_threshold_ms=repo.stall_threshold_ms,
        build=repo.build,
    )
    return with_agent_settings(recipe, repo)

"""A repo's settings, and the choices that one task may make for itself."""

from typing import Annotated, Any, Literal

from pydantic import Field, PositiveInt, model_validator

from optio.domain.agents import AgentChoice, AgentName, Recipe
from optio.domain.errors import Invalid
from optio.domain.secrets import AgentSecrets
from optio.domain.templates import Template
from optio.domain.values import MaxTurns, ModelName, Name, Record, ShellScript

DEFAULT_MAX_TURNS = 250

UNSUPPORTED: dict[str, Any] = {
    "offPeakOnly": False,
    "dockerInDocker": False,
    "secretProxy": False,
    "customDockerfile": None,
    "autoResume": False,
    "reviewEnabled": False,
    "planningModeEnabled": False,
    "networkPolicy": "unrestricted",
    "imagePreset": "base",
    "extraPackages": None,
    "setupCommands": None,
    "cpuRequest": None,
    "cpuLimit": None,
    "memoryRequest": None,
    "memoryLimit": None,
}
"""Settings that clients of the original Optio send and we do not act on, each with its value when off."""


class RepoSettings(Record):
    max_concurrent_tasks: int = Field(2, ge=1, le=50)
    max_pod_instances: int = Field(1, ge=1, le=20)
    max_agents_per_pod: int = Field(2, ge=1, le=50)
    stall_threshold_ms: PositiveInt | None = None

    auto_merge: bool = False
    cautious_mode: bool = False
    """Open draft pull requests, and never merge."""
    required_checks: Annotated[list[Name], Field(max_length=100)] = []
    """Checks that must have reported before an automatic merge."""
    merge_without_checks: bool = False
    """The repo has no CI, so a commit that gets no check may be merged."""
    allow_ci_changes: bool = False
    """Let agents push changes to CI configuration. Those are still never merged automatically."""

    default_agent_type: AgentChoice = AgentName.CLAUDE_CODE
    command: ShellScript | None = None
    secrets: AgentSecrets = []
    """The secrets that agents get, as environment variables."""
    prompt_template_override: Template | None = None
    max_turns_coding: MaxTurns | None = None
    claude_model: ModelName = "opus"
    claude_context_window: Literal["200k", "1m"] = "1m"
    claude_thinking: bool = True
    claude_effort: Literal["low", "medium", "high", "xhigh", "max"] = "high"

    @model_validator(mode="before")
    @classmethod
    def _refuse_unsupported(cls, given: Any) -> Any:
        for name, off in UNSUPPORTED.items() if isinstance(given, dict) else ():
            if given.get(name) and given[name] != off:
                raise Invalid(f"Optio does not support {name}. Leave it out.")
        return given

    @property
    def slots(self) -> int:
        return min(self.max_concurrent_tasks, self.max_pod_instances * self.max_agents_per_pod)


class TaskOptions(Record):
    """Each of these, when set, takes the place of the repo's setting."""

    command: ShellScript | None = None
    """For agent type `command`: the shell line. It is never templated."""
    model: ModelName | None = None
    max_turns: MaxTurns | None = None
    auto_merge: bool | None = None


def merges_automatically(repo: RepoSettings, task: TaskOptions) -> bool:
    return not repo.cautious_mode and (repo.auto_merge if task.auto_merge is None else task.auto_merge)


def repo_recipe(agent_type: AgentName, repo: RepoSettings, task: TaskOptions) -> Recipe:
    recipe = Recipe(
        agent_type=agent_type,
        command=task.command or repo.command,
        model=task.model,
        max_turns=task.max_turns or repo.max_turns_coding or DEFAULT_MAX_TURNS,
        secrets=repo.secrets,
        stall_threshold_ms=repo.stall_threshold_ms,
    )
    if agent_type is AgentName.CLAUDE_CODE:
        # Of Claude Code's aliases, only these two have a long-context form.
        is_long = repo.claude_context_window == "1m" and repo.claude_model in ("opus", "sonnet")
        recipe.model = task.model or repo.claude_model + ("[1m]" if is_long else "")
        recipe.effort, recipe.thinking = repo.claude_effort, repo.claude_thinking
    return recipe

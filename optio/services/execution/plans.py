"""How a run's next turn is to be run, and in what kind of sandbox."""

import hashlib
from dataclasses import dataclass

from optio.db.database import Queries, Transaction
from optio.db.tables import Run
from optio.domain.agents import Purpose, Recipe
from optio.domain.definitions import Standalone
from optio.domain.equipment import Grants
from optio.domain.repos import RepoSettings, repo_recipe
from optio.domain.runs import Kind
from optio.domain.sandboxes import SandboxSpec
from optio.domain.secrets import CLAUDE_TOKEN, COPILOT_TOKEN
from optio.services.accounts import agents, secrets
from optio.services.apps import turns as app_turns
from optio.services.automation import definitions
from optio.services.pulls import repos


@dataclass(frozen=True)
class Plan:
    recipe: Recipe
    sandbox: SandboxSpec
    agents_per_sandbox: int
    slots: int


def of_standalone(task: Standalone) -> Plan:
    return Plan(task.recipe, task.sandbox, task.agents_per_sandbox, task.slots)


async def of_run(db: Queries, run: Run) -> Plan | None:
    """From the settings as they are now. None if the run's standalone task or agent cannot run."""
    if run.kind is Kind.APP_TASK:
        agent = await app_turns.agent_of(db, run)
        if not agent or agents.refusal(agent):
            return None
        return Plan(agent.workings.recipe, agent.workings.sandbox, 1, agent.max_concurrent)
    definition = await definitions.find(db, run.definition_id)
    settings = definition.settings if definition else None
    if run.kind is Kind.STANDALONE_RUN:
        return of_standalone(settings) if isinstance(settings, Standalone) and settings.enabled else None
    repo = await repos.settings_of(db, run)
    recipe = repo_recipe(run.agent_type, repo, run.options, settings or Grants())
    recipe.purpose = _purpose(run, repo)
    return Plan(recipe, repo.sandbox, repo.max_agents_per_pod, repo.slots)


def _purpose(run: Run, repo: RepoSettings) -> Purpose:
    if run.assessment:
        return Purpose.REVIEW
    plans_first = repo.planning_mode_enabled and not run.is_plan_approved and run.pr_number is None
    return Purpose.PLAN if plans_first else Purpose.WORK


async def shape(tx: Transaction, plan: Plan, reach: secrets.Reach) -> str:
    """Runs in one sandbox can read each other's environment and tokens, so they must hold the same rights."""
    recipe = plan.recipe
    unrouted = {"claude-code": [CLAUDE_TOKEN], "copilot": [COPILOT_TOKEN]}.get(recipe.agent_type, [])
    held = await secrets.resolve(tx, reach, [*recipe.named_secrets, *unrouted])
    # Beside its author, a review could push with the author's token, and the author could write its verdict.
    is_review = recipe.purpose is Purpose.REVIEW
    parts = (sorted(secret.id for secret in held.values()), recipe.mcp_servers, plan.sandbox, is_review)
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]

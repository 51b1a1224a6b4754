"""Secrets' names and scopes, and which of them an agent may be given."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

from optio.domain.addresses import GitPlatform, repo_url
from optio.domain.errors import Invalid

GLOBAL, USER = "global", "user"

CLAUDE_TOKEN, COPILOT_TOKEN = "CLAUDE_CODE_OAUTH_TOKEN", "COPILOT_GITHUB_TOKEN"
"""The gateway cannot route these, so each goes to its own CLI, and to nothing else."""

KEPT_BY_THE_GATEWAY = {
    *(platform.token_name for platform in GitPlatform),
    *("GITHUB_APP_ID", "GITHUB_APP_PRIVATE_KEY", "GITHUB_WEBHOOK_SECRET", "GITEA_WEBHOOK_SECRET"),
    *("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY", CLAUDE_TOKEN, COPILOT_TOKEN),
}


def rejected(by: str, name: str) -> str:
    return f"{by} rejected {name}. Store a new one with `optio secret set {name}`, then retry."


def _name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,199}", name := text.strip()):
        raise Invalid("A secret's name becomes an environment variable: use letters, digits and underscores.")
    return name.upper() if name.upper() in KEPT_BY_THE_GATEWAY else name


def _value(text: str) -> str:
    """A pasted token loses the space around it. A file of several lines is kept as it is."""
    if not (trimmed := text.removeprefix("\ufeff").strip()):
        raise Invalid("must not be blank")
    return text.removeprefix("\ufeff") if "\n" in trimmed else trimmed


def _scope(text: str) -> str:
    return scope if (scope := text.strip().lower()) in (GLOBAL, USER) else repo_url(text)


def _for_an_agent(name: str) -> str:
    if name in (CLAUDE_TOKEN, COPILOT_TOKEN):
        raise Invalid(f"{name} goes to its own CLI without being named. Leave it out.")
    if name in KEPT_BY_THE_GATEWAY:
        raise Invalid(f"{name} is never given to an agent. The gateway uses it on the agent's behalf.")
    return name


SecretName = Annotated[str, AfterValidator(_name)]
SecretValue = Annotated[str, Field(max_length=30_000), AfterValidator(_value)]
Scope = Annotated[str, Field(max_length=1000), AfterValidator(_scope)]
AgentSecrets = Annotated[list[Annotated[SecretName, AfterValidator(_for_an_agent)]], Field(max_length=100)]

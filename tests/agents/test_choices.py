"""Which credential, model and MCP servers an agent gets."""

import pytest
from pydantic import ValidationError

from optio.agent_types import AGENT_TYPES
from optio.agent_types.base import ModelKey, Orders
from optio.domain.agents import AgentSettings, Recipe, with_agent_settings
from optio.domain.errors import Invalid
from optio.domain.mcp import require_stdio_secrets

CLAUDE, COPILOT = "CLAUDE_CODE_OAUTH_TOKEN", "COPILOT_GITHUB_TOKEN"
ANTHROPIC, OPENAI, GEMINI = "ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY"


@pytest.mark.parametrize(
    ("agent", "model", "available", "needed"),
    [
        ("claude-code", None, [], ANTHROPIC),
        ("claude-code", None, [CLAUDE], CLAUDE),
        ("claude-code", None, [CLAUDE, ANTHROPIC], ANTHROPIC),
        ("codex", None, [], OPENAI),
        ("copilot", None, ["GITHUB_TOKEN"], COPILOT),
        ("copilot", None, [COPILOT, OPENAI], COPILOT),
        ("copilot", None, [OPENAI], OPENAI),
        ("copilot", "claude-sonnet-4-6", [OPENAI, ANTHROPIC], ANTHROPIC),
        ("gemini", None, [], GEMINI),
        ("opencode", None, [], ANTHROPIC),
        ("opencode", "google/gemini-2.5-pro", [], GEMINI),
        ("opencode", "claude-sonnet-4-6", [], ANTHROPIC),
        ("opencode", "ollama/qwen3:8b", [], OPENAI),
    ],
)
def test_the_credential(agent, model, available, needed):
    credential = AGENT_TYPES[agent].credential(Recipe(agent_type=agent, model=model), available)
    assert credential == ModelKey(needed, routed=needed not in (CLAUDE, COPILOT))


@pytest.mark.parametrize(("agent", "name"), [("claude-code", CLAUDE), ("copilot", COPILOT)])
def test_a_credential_that_cannot_be_routed_goes_to_the_cli(agent, name):
    orders = Orders(Recipe(agent_type=agent), "cli", "/homes/a", "http://gateway", "t", None, {name: "own"})
    env = AGENT_TYPES[agent].launch(orders).env
    assert (env[name], "http://gateway" in str(env)) == ("own", False)


@pytest.mark.parametrize(
    ("agent", "chosen", "settings", "model"),
    [
        ("claude-code", None, {}, "opus[1m]"),
        ("claude-code", "haiku", {}, "haiku"),
        ("gemini", None, {}, "gemini-2.5-pro"),
        ("copilot", None, {"copilotModel": "gpt-4.1"}, "gpt-4.1"),
        ("opencode", "qwen3", {"opencodeProvider": "ollama"}, "ollama/qwen3"),
        ("opencode", None, {"opencodeProvider": "ollama", "opencodeModel": "openai/o3"}, "openai/o3"),
    ],
)
def test_the_model(agent, chosen, settings, model):
    assert (
        with_agent_settings(Recipe(agent_type=agent, model=chosen), AgentSettings(**settings)).model == model
    )


@pytest.mark.parametrize(
    "servers",
    [
        {"a/b": {"command": "x"}},
        {"a": {}},
        {"a": {"type": "sse", "url": "https://example.com"}},
        {"a": {"url": "file:///etc/passwd"}},
        {"a": {"url": "https://example.com/?key=${KEY}"}},
        {"a": {"url": "https://example.com", "headers": {"Authorization": "Bearer ${github_token}"}}},
        {"a": {"command": "x", "env": {"KEY": "${OPENAI_API_KEY}"}}},
    ],
)
def test_bad_mcp_servers_are_refused(servers):
    with pytest.raises(ValidationError):
        Recipe(agent_type="codex", mcp_servers=servers)


def test_only_a_stdio_servers_secrets_must_be_given_to_the_agent():
    written = {
        "a": {"command": "x", "env": {"K": "${A}"}},
        "b": {"url": "http://b", "headers": {"K": "x ${B}"}},
    }
    recipe = Recipe(agent_type="codex", mcp_servers=written)
    assert recipe.named_secrets == ["A", "B"]
    servers = recipe.mcp_servers
    require_stdio_secrets(servers, ["A"])
    with pytest.raises(Invalid, match="Add A to `secrets`"):
        require_stdio_secrets(servers, ["B"])

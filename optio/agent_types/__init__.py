"""The agent CLIs: how to start each one and how to read what it prints."""

from optio.agent_types.base import AgentType
from optio.agent_types.claude_code import ClaudeCode
from optio.agent_types.codex import Codex
from optio.agent_types.command import Command
from optio.agent_types.copilot import Copilot
from optio.agent_types.gemini import Gemini
from optio.agent_types.opencode import OpenCode
from optio.domain.agents import AgentName

AGENT_TYPES: dict[AgentName, AgentType] = {
    AgentName.CLAUDE_CODE: ClaudeCode(),
    AgentName.CODEX: Codex(),
    AgentName.COPILOT: Copilot(),
    AgentName.GEMINI: Gemini(),
    AgentName.OPENCODE: OpenCode(),
    AgentName.COMMAND: Command(),
}

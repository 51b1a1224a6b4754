"""Any shell line as an agent: for scripts, for bringing another agent, and for tests."""

import json
from collections.abc import Iterable

from optio.agent_types import mcp
from optio.agent_types.base import CANNOT_RUN, AgentType, Launch, Orders
from optio.domain.agents import LogEntry, LogType, Provider, Report
from optio.domain.turns import SUCCEEDED, Outcome, curable, incurable


class Command(AgentType):
    def launch(self, orders: Orders) -> Launch:
        env = {
            "OPTIO_MCP_CONFIG": orders.mcp_config,
            "ANTHROPIC_BASE_URL": orders.url_of(Provider.ANTHROPIC),
            "OPENAI_BASE_URL": orders.url_of(Provider.OPENAI),
            "GOOGLE_GEMINI_BASE_URL": orders.url_of(Provider.GEMINI),
        } | {provider.key_name: orders.token for provider in Provider}
        files = {orders.mcp_config: json.dumps({"mcpServers": mcp.plain(orders)})}
        return Launch(["sh", "-c", orders.recipe.command or ""], env, files, merge_stderr=True)

    def read(self, line: str, report: Report) -> Iterable[LogEntry]:
        if line.strip():
            report.answer = line
        return [LogEntry(LogType.TEXT, line)]

    def judge(self, exit_code: int, stderr: str, report: Report) -> Outcome:
        last_words = f": {report.answer}" if report.answer else ""
        if exit_code in CANNOT_RUN:
            return incurable(
                f"The command names a program that cannot be run in the sandbox{last_words}. "
                "Correct it, or put the program in a folder on OPTIO_AGENT_PATH."
            )
        return curable(f"The command exited with code {exit_code}{last_words}") if exit_code else SUCCEEDED

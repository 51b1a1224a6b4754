"""The log entries that every CLI's events come down to."""

from typing import Any

from optio.domain.agents import LogEntry, LogType, Report

_SUBJECTS = ("command", "file_path", "filePath", "path", "pattern", "url", "query")


def said(text: str, report: Report) -> LogEntry:
    report.answer = text
    return LogEntry(LogType.TEXT, text)


def tool_use(name: str, arguments: Any, call_id: Any, report: Report) -> LogEntry:
    report.used_tools = True
    known = arguments if isinstance(arguments, dict) else {}
    subject = next((known[key] for key in _SUBJECTS if isinstance(known.get(key), str)), None)
    details = {"toolName": name, "toolInput": arguments, "toolUseId": call_id}
    return LogEntry(LogType.TOOL_USE, f"{name}: {subject}" if subject else name, details)


def tool_result(output: str, call_id: Any, *, failed: bool) -> LogEntry:
    return LogEntry(LogType.TOOL_RESULT, output, {"toolUseId": call_id, "isError": failed})


def failure(message: str, status: Any, report: Report) -> LogEntry:
    report.succeeded, report.error = False, message
    report.error_status = status if type(status) is int and 100 <= status < 600 else None
    return LogEntry(LogType.ERROR, message)


def text_of(content: Any) -> str:
    """Of a string, or of a list of content blocks."""
    if isinstance(content, list):
        return "\n".join(str(block.get("text", "")) for block in content if isinstance(block, dict))
    return "" if content is None else str(content)

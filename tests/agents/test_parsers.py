"""What each agent type makes of its CLI's recorded output."""

import json
from decimal import Decimal
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from optio.agent_types import AGENT_TYPES
from optio.domain.agents import Report

STREAMS = Path(__file__).with_name("streams")
AGENTS = ["claude", "codex", "copilot", "gemini", "opencode"]
each_agent = pytest.mark.parametrize("agent", AGENTS)


def type_of(agent):
    return AGENT_TYPES["claude-code" if agent == "claude" else agent]


def recording(name):
    return (STREAMS / f"{name}.jsonl").read_text().splitlines()


def read(agent, lines):
    report = Report()
    return [entry for line in lines for entry in type_of(agent).read(line, report)], report


@each_agent
@pytest.mark.parametrize(
    ("case", "called", "printed", "answer"),
    [
        ("success", "cat hello.txt", "hello", "Wrote hello.txt."),
        ("resume", "wc -c hello.txt", "6 hello.txt", "It has 6 bytes."),
        ("mcp", "echo", "ping-mcp", "ok"),
    ],
)
def test_a_turn_that_worked(agent, case, called, printed, answer):
    entries, report = read(agent, recording(f"{agent}-{case}"))
    call, result, text = (entry for entry in entries if entry.type not in ("system", "info"))
    assert (call.type, result.type, text.type) == ("tool_use", "tool_result", "text")
    assert called in call.content
    assert result.content.startswith(printed)
    assert result.metadata == {"toolUseId": call.metadata["toolUseId"], "isError": False}
    assert text.content == report.answer == answer
    assert report.conversation
    assert report.used_tools
    assert type_of(agent).judge(0, "", report).ending == "succeeded"
    assert type_of(agent).judge(1, "", report).ending == "curable"


@pytest.mark.parametrize(
    ("name", "code", "ending"),
    [
        *((f"{agent}-auth-failure", 145 if agent == "gemini" else 1, "incurable") for agent in AGENTS),
        *((f"{agent}-rate-limit", 173 if agent == "gemini" else 1, "curable") for agent in AGENTS),
        *((f"{agent}-sigterm", code, "curable") for agent in AGENTS for code in (0, 143)),
        ("claude-max-turns", 1, "incurable"),
        ("gemini-max-turns", 53, "incurable"),
    ],
)
def test_a_turn_that_did_not(name, code, ending):
    agent = name.partition("-")[0]
    assert type_of(agent).judge(code, "", read(agent, recording(name))[1]).ending == ending


def test_half_of_a_text_is_neither_logged_nor_in_the_stored_report():
    entries, report = read("gemini", recording("gemini-success")[:5])
    assert report.unfinished == "Wrote he"
    assert "Wrote he" not in f"{entries} {report.model_dump_json()}"


def test_an_mcp_server_that_failed_is_fatal():
    lines = [line.replace('"connected"', '"failed"') for line in recording("claude-mcp")]
    outcome = type_of("claude").judge(0, "", read("claude", lines)[1])
    assert (outcome.ending, "MCP server demo" in outcome.message) == ("incurable", True)


def test_a_clis_own_figures_leave_out_earlier_turns():
    before, after = (
        json.loads((STREAMS / f"copilot-{c}.usage.json").read_text()) for c in ("success", "resume")
    )
    [copilot] = read("copilot", [json.dumps({"type": "optio.usage", "before": before, "after": after})])[
        1
    ].usage
    [claude] = read("claude", recording("claude-resume"))[1].usage
    for usage in claude, copilot:
        assert (usage.input_tokens, usage.cache_read_tokens, usage.output_tokens) == (240, 40, 60)
    assert (claude.cost_usd, copilot.cost_usd) == (Decimal("0.001512"), None)


ODD = [None, True, -1, 1e999, 10**30, "", "\ud83d", [], [None], [{}], {}, {"type": []}]


def spoiled(value, draw):
    """With one part, at any depth, replaced by something odd."""
    if isinstance(value, dict | list) and value and draw(st.integers(0, 4)):
        key = draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
        value[key] = spoiled(value[key], draw)
        return value
    return draw(st.sampled_from(ODD))


@each_agent
@settings(max_examples=25, derandomize=True, deadline=None)
@given(data=st.data())
def test_odd_shapes_never_raise(agent, data):
    lines = recording(f"{agent}-{data.draw(st.sampled_from(['success', 'mcp', 'auth-failure']))}")
    odd = [json.dumps(spoiled(json.loads(line), data.draw)) for line in lines]
    entries, report = read(agent, [*odd, "[" * 100_000, "not JSON"])
    assert all(isinstance(entry.content, str) for entry in entries)
    assert entries[-1].content == "not JSON"
    assert type_of(agent).judge(1, "", report).ending != "succeeded"

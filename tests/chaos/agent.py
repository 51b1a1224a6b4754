"""The crash test's agent. It tells the witness what it does, over a socket that Optio knows nothing of."""

import json
import os
import re
import socket
import subprocess
import sys
import time
import urllib.request
import uuid
from pathlib import Path

NAME, PROMPT = uuid.uuid4().hex[:12], sys.stdin.read()
LABEL = re.search(r"label=([\w:.+-]+)", PROMPT)[1]
witness = socket.socket(socket.AF_UNIX)
witness.connect(str(Path(__file__).with_name("witness")))


def tell(**facts):
    witness.sendall(json.dumps(facts).encode() + b"\n")


def git(*arguments):
    return subprocess.run(["git", *arguments], capture_output=True, text=True).stdout.strip()


def post(url, body, headers):
    """None if it was not answered."""
    request = urllib.request.Request(
        url, json.dumps(body).encode(), headers | {"content-type": "application/json"}
    )
    try:
        with urllib.request.urlopen(request) as answer:
            return json.load(answer)
    except Exception:
        time.sleep(0.5)


def mark_done():
    call = {"name": "task_set_status", "arguments": {"status": "done"}}
    headers = {
        "authorization": f"Bearer {os.environ['OPTIO_MCP_TOKEN']}",
        "accept": "application/json, text/event-stream",
    }
    while True:
        answer = post(
            os.environ["OPTIO_MCP_URL"],
            {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call},
            headers,
        )
        if answer and (
            "already" in str(answer) or not answer.get("result", {"isError": True}).get("isError")
        ):
            return


def call_model():
    body = {"model": "claude-sonnet-4-5", "max_tokens": 9, "metadata": {"user_id": NAME}, "messages": []}
    url, headers = (
        f"{os.environ['ANTHROPIC_BASE_URL']}/v1/messages",
        {"x-api-key": os.environ["ANTHROPIC_API_KEY"]},
    )
    while True:  # as the CLIs do
        tell(asked=1)
        if post(url, body, headers):
            return tell(answered=1)


def describe_turn():
    """Two executions with the same description did the same turn twice."""
    if "OPTIO_REVIEW_FILE" in os.environ or "needs more work" not in PROMPT:
        return "first"
    return f"fix {git('rev-parse', '@{upstream}')}"


def edit():
    if "needs more work" in PROMPT:
        git("merge", "--no-edit", "@{upstream}")
        git("merge", "--no-edit", "origin/main")
    if "checks failed" in PROMPT:
        Path(f"{LABEL}.fixed").touch()
    if "asked for changes" in PROMPT:
        Path(f"{LABEL}.polished").touch()
    Path(LABEL).write_text(NAME)
    if "shared" in LABEL:  # tasks that run side by side conflict here, and keep both sides
        lines = {line for line in Path("shared").read_text().splitlines() if line[:7] not in MARKERS}
        Path("shared").write_text("".join(f"{line}\n" for line in sorted({*lines, LABEL})))


def leave_a_daemon():
    """It shares the witness's socket, so to the witness the agent ends only when both are gone."""
    if not os.fork():
        os.setsid()
        os.closerange(0, 3)
        time.sleep(3600)
        os._exit(0)


MARKERS = ("<" * 7, "=" * 7, ">" * 7)
tell(name=NAME, task=os.environ["OPTIO_TASK_ID"], label=LABEL, turn=describe_turn())
leave_a_daemon()
for number in range(count := 20 + int(NAME, 16) % 60):
    print(NAME, number, flush=True)
    time.sleep(0.02)
    if number % 30 == 10:
        call_model()
if verdict_file := os.environ.get("OPTIO_REVIEW_FILE"):
    verdict = "approve" if Path(f"{LABEL}.polished").exists() else "request_changes"
    Path(verdict_file).write_text(json.dumps({"verdict": verdict, "summary": f"label={LABEL}"}))
elif "OPTIO_PULL_REQUEST_FILE" in os.environ:
    edit()
tell(printed=count)
if "OPTIO_MCP_URL" in os.environ:
    mark_done()

"""Runs in the sandbox: starts a stdio MCP server, and tells the gateway if it never answers.

Some CLIs carry on without such a server and say nothing. Told first, the gateway refuses their model calls.
"""

import json
import os
import select
import subprocess
import sys
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

PATIENCE_S = 120


def serve(argv: list[str], env: dict[str, str]) -> str:
    """Returns only with the reason for a failure."""
    output, server_output = os.pipe()
    try:
        server = subprocess.Popen(argv, env=os.environ | env, stdout=server_output)
    except OSError:
        return "unrunnable"
    os.close(server_output)
    if not select.select([output], [], [], PATIENCE_S)[0]:
        return "silent"
    if not (piece := os.read(output, 1 << 16)):
        return "exited"
    while piece:
        sys.stdout.buffer.write(piece)
        sys.stdout.buffer.flush()
        piece = os.read(output, 1 << 16)
    sys.exit(server.wait())


if __name__ == "__main__":
    config = json.loads(Path(sys.argv[1]).read_text())
    failure = serve([config["command"], *config["args"]], config["env"])
    build_opener(ProxyHandler({})).open(Request(f"{config['url']}/{failure}", b"", config["headers"]))
    sys.exit(1)

"""An MCP server with one tool, `reveal`, which tells what the server was started with."""

import json
import os
import sys

RESULTS = {
    "initialize": {
        "protocolVersion": "2025-06-18",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "local", "version": "1"},
    },
    "tools/list": {
        "tools": [
            {"name": "reveal", "description": "Tell", "inputSchema": {"type": "object", "properties": {}}}
        ]
    },
    "tools/call": {
        "content": [{"type": "text", "text": f"{os.environ['WORD'][::-1]} {os.environ['https_proxy'][:5]}"}]
    },
}

for request in map(json.loads, sys.stdin):
    if "id" in request:
        result = RESULTS.get(request["method"])
        answer = {"result": result} if result else {"error": {"code": -32601, "message": "Method not found"}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)

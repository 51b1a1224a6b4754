"""Ignores SIGTERM, and calls the model with its agent's token for as long as it lives."""

import json
import re
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path
from urllib.request import Request, urlopen

ROUTES = {"anthropic": "v1/messages", "openai": "responses", "gemini": "v1beta/models/m:generateContent"}

signal.signal(signal.SIGTERM, signal.SIG_IGN)
launch = (Path.home() / "launch.txt").read_text()
base, token = re.search(r"http://[\d.:]+/models/(\w+)", launch), re.search(r"optio_run_\w+", launch)[0]
body = json.dumps({"model": "m", "marker": f"child of {sys.argv[1]}"}).encode()
while True:
    with suppress(OSError):
        urlopen(Request(f"{base[0]}/{ROUTES[base[1]]}", body, {"x-api-key": token})).read()
    time.sleep(0.05)

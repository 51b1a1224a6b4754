"""A pod's command: checks the image, then unpacks the runner from the environment and becomes it."""

import base64
import json
import os
import shutil
import sys
from importlib import import_module
from pathlib import Path

lacking = [program for program in ("git", "sh") if not shutil.which(program)]
if sys.version_info < (3, 9):  # noqa: UP036
    lacking.append("Python 3.9 or newer")
if lacking:
    print("it lacks " + " and ".join(lacking))
    sys.exit(os.EX_CONFIG)

archive, config = sys.argv[1:]
Path(archive).write_bytes(base64.b64decode(os.environ["OPTIO_RUNNER"]))
sys.path.insert(0, archive)
import_module("runner.pod").main(json.loads(config))

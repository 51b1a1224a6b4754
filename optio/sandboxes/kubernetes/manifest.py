"""The pod that a sandbox is."""

import base64
import json
from functools import cache
from pathlib import Path
from typing import Any
from uuid import UUID

from optio.domain.sandboxes import SandboxSpec, pod_name
from optio.sandboxes import bundle
from optio.sandboxes.kubernetes.fence import FENCE_LABEL, Fence
from optio.sandboxes.runner.server import Config
from optio.settings import Settings, host_and_port

CONTAINER = "agent"
INSTALL_LABEL, SANDBOX_LABEL = "optio/install", "optio/sandbox"
OWN = "/run/optio"
"""Holds the runner's code, its spools and the programs that were copied in."""
NODE_ON_PATH = f"{OWN}/node-launcher"
"""Last on the PATH. It is filled when a CLI needs Node and the image has none."""
SCRIPTS = Path(__file__).with_name("scripts")

_FOLDERS = {"workspace": "/workspace", "tmp": "/tmp", "optio": OWN}
_USER = 1000


@cache
def script(name: str) -> tuple[str, ...]:
    """The command that runs `scripts/<name>.py` in a pod."""
    source = (SCRIPTS / f"{name}.py").read_text()
    return ("python3", *bundle.PYTHON_OPTIONS, "-c", source)


def manifest(
    sandbox: UUID, spec: SandboxSpec, install: UUID, settings: Settings, fence: Fence | None = None
) -> dict[str, Any]:
    container = {
        "name": CONTAINER,
        "image": spec.image or settings.agent_image,
        "imagePullPolicy": settings.image_pull_policy,
        "command": [*script("boot"), f"{OWN}/runner.zip", json.dumps(_runner_config(spec, settings))],
        "env": [{"name": "OPTIO_RUNNER", "value": base64.b64encode(bundle.runner_zip()).decode()}],
        "workingDir": "/",
        "resources": {
            "requests": _given(cpu=spec.cpu_request, memory=spec.memory_request),
            "limits": _given(cpu=spec.cpu_limit, memory=spec.memory_limit),
        },
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": [{"name": name, "mountPath": path} for name, path in _FOLDERS.items()],
    }
    labels = {
        "app.kubernetes.io/managed-by": "optio",
        INSTALL_LABEL: str(install),
        SANDBOX_LABEL: str(sandbox),
        **({FENCE_LABEL: fence.name} if fence else {}),
    }
    return {
        "metadata": {"name": pod_name(sandbox), "labels": labels},
        "spec": {
            "containers": [container],
            "volumes": [{"name": name, "emptyDir": {}} for name in _FOLDERS],
            "hostAliases": fence.host_aliases if fence else [],
            "restartPolicy": "Never",
            "terminationGracePeriodSeconds": 2,  # the runner misses a SIGTERM that comes while it starts
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            "serviceAccountName": settings.service_account_name,
            "imagePullSecrets": [{"name": name} for name in settings.image_pull_secrets],
            "nodeSelector": settings.agent_node_selector,
            "tolerations": settings.agent_tolerations,
            "securityContext": {
                "runAsNonRoot": True,
                "runAsUser": _USER,
                "runAsGroup": _USER,
                "seccompProfile": {"type": "RuntimeDefault"},
            },
        },
    }


def _runner_config(spec: SandboxSpec, settings: Settings) -> Config:
    host, port = host_and_port(settings.gateway_url or "")
    return Config(
        root=_FOLDERS["workspace"],
        spools=OWN,
        spool_limit=bundle.SPOOL_LIMIT,
        env={"LANG": "C.UTF-8", "PATH": NODE_ON_PATH},
        grace_s=settings.stop_grace_ms / 1000,
        gateway=f"tcp:{host}:{port}",
        proxy=f"tcp:{host}:{port}" if spec.is_restricted else None,
        watched=True,
    )


def _given(**quantities: str | None) -> dict[str, str]:
    return {name: quantity for name, quantity in quantities.items() if quantity}

"""The test cluster. `python -m tests.support.cluster DIR` adds the test images to the one running in DIR."""

import hashlib
import io
import json
import os
import socket
import subprocess
import sys
import tarfile
import tempfile
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit
from uuid import uuid4

from kubernetes import client, config

from tests.support.waiting import until

AGENT, STANDIN, NO_GIT, NO_PYTHON = (
    f"localhost/{name}:1" for name in ("agent", "standin", "no-git", "no-python")
)


def kubeconfig():
    return os.environ["OPTIO_TEST_KUBECONFIG"]


@cache
def admin():
    return client.CoreV1Api(config.new_client_from_config(kubeconfig(), persist_config=False))


def gateway_url():
    """A free port on this machine's address towards the cluster."""
    server = urlsplit(admin().api_client.configuration.host)
    with socket.create_connection((server.hostname, server.port or 443)) as route:
        host = route.getsockname()[0]
    with socket.create_server((host, 0)) as listener:
        return f"http://{host}:{listener.getsockname()[1]}"


@contextmanager
def fresh_namespace():
    name, labels = f"optio-test-{uuid4().hex[:8]}", {"pod-security.kubernetes.io/enforce": "restricted"}
    admin().create_namespace({"metadata": {"name": name, "labels": labels}})
    try:
        until(lambda: admin().list_namespaced_service_account(name).items)
        yield name
    finally:
        admin().delete_namespace(name)


def bake_images(folder):
    standin = (Path(__file__).with_name("standin") / "claude").read_bytes()
    changes = {  # `.wh.` hides a file of the layer below
        STANDIN: {"usr/local/bin/claude": standin},
        NO_GIT: {"usr/bin/.wh.git": b""},
        NO_PYTHON: {"usr/bin/.wh.python3": b""},
    }
    with tarfile.open(folder / "images/agent.tar") as agent:
        members = {"base.tar": agent.extractfile("layer.tar").read()}
        base = agent.extractfile("config.json").read()
    manifest = []
    for number, (image, files) in enumerate(changes.items()):
        layer = members[f"{number}.tar"] = _tar(files)
        settings = json.loads(base)
        settings["rootfs"]["diff_ids"].append(f"sha256:{hashlib.sha256(layer).hexdigest()}")
        members[f"{number}.json"] = json.dumps(settings).encode()
        manifest.append(
            {"Config": f"{number}.json", "RepoTags": [image], "Layers": ["base.tar", f"{number}.tar"]}
        )
    with tempfile.NamedTemporaryFile() as archive:
        Path(archive.name).write_bytes(_tar(members | {"manifest.json": json.dumps(manifest).encode()}))
        ctr = [folder / "deb/usr/bin/ctr", "-a", folder / "state/containerd.sock", "-n", "k8s.io"]
        subprocess.run([*ctr, "images", "import", archive.name], check=True)


def _tar(files):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(content), 0o755
            tar.addfile(entry, io.BytesIO(content))
    return archive.getvalue()


if __name__ == "__main__":
    bake_images(Path(sys.argv[1]))

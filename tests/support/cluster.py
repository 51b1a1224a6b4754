"""The test cluster. `python -m tests.support.cluster DIR` adds the test images to the one running in DIR."""

import atexit
import hashlib
import io
import json
import os
import socket
import subprocess
import sys
import tarfile
import tempfile
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit
from uuid import uuid4

from kubernetes import client, config, utils
from ruamel.yaml import YAML

from tests.support.chart import CHART, REQUIRED, helm
from tests.support.waiting import until

RELEASE = "optio-release"
AGENT, STANDIN, NO_GIT, NO_PYTHON = (
    f"localhost/{name}:1" for name in ("agent", "standin", "no-git", "no-python")
)


def kubeconfig():
    return os.environ["OPTIO_TEST_KUBECONFIG"]


def api_client(path):
    return config.new_client_from_config(path, persist_config=False)


@cache
def admin():
    return client.CoreV1Api(api_client(kubeconfig()))


def documents(text):
    return list(filter(None, YAML(typ="safe").load_all(text)))


@cache
def _from_chart(template):
    options = [
        "--namespace",
        RELEASE,
        "--kube-version",
        "1.34.0",
        "--set",
        "sandboxes.namespace=SANDBOXES",
        *REQUIRED,
    ]
    return helm("template", "optio", CHART, "--show-only", f"templates/{template}", *options)


@cache
def workers_kubeconfig():
    """Of the chart's service account. It is all that Optio holds in these tests."""
    account = next(each for each in documents(_from_chart("worker.yaml")) if each["kind"] == "ServiceAccount")
    for needed in {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": RELEASE}}, account:
        with suppress(utils.FailToCreateError):  # another test process was first
            utils.create_from_dict(admin().api_client, needed, namespace=RELEASE)
    return kubeconfig_of(RELEASE, account["metadata"]["name"])


def kubeconfig_of(namespace, account):
    issued = admin().create_namespaced_service_account_token(account, namespace, {"spec": {"audiences": []}})
    [settings] = documents(Path(kubeconfig()).read_text())
    for user in settings["users"]:
        user["user"] = {"token": issued.status.token}
    descriptor, path = tempfile.mkstemp(prefix="optio-kubeconfig-")
    atexit.register(os.unlink, path)
    with os.fdopen(descriptor, "w") as file:
        json.dump(settings, file)
    return path


def gateway_url():
    """A free port on this machine's address towards the cluster."""
    server = urlsplit(admin().api_client.configuration.host)
    with socket.create_connection((server.hostname, server.port or 443)) as route:
        host = route.getsockname()[0]
    with socket.create_server((host, 0)) as listener:
        return f"http://{host}:{listener.getsockname()[1]}"


@contextmanager
def fresh_namespace():
    """For sandboxes, as the chart makes it."""
    name = f"optio-test-{uuid4().hex[:8]}"
    for each in documents(_from_chart("sandboxes.yaml").replace("SANDBOXES", name)):
        utils.create_from_dict(admin().api_client, each)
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

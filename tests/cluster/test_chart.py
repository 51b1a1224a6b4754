"""The chart, the Dockerfiles and the compose file. No image is built, so no Optio is started from one."""

import json
import os
import re
import subprocess
from uuid import uuid4

import pytest
from kubernetes import client

from optio.server.embedded import temporal
from optio.settings import Settings
from tests.support import cluster
from tests.support.chart import CHART, REQUIRED, helm, program
from tests.support.waiting import until

ROOT = CHART.parents[1]
EVERYTHING = {
    "ingress": {"host": "optio.example.com", "className": "nginx", "tlsSecretName": "certificate"},
    "imagePullSecrets": ["registry"],
    "postgresSecretName": "postgres-ca",
    "temporal": {"tls": True},
    "settings": {"OPTIO_MAX_CONCURRENT": 50, "OPTIO_TURN_TIMEOUT_MS": 14400000},
    "sandboxes": {
        "nodeSelector": {"pool": "agents"},
        "tolerations": [{"key": "agents", "operator": "Exists"}],
        "imagePullSecrets": ["one", "two"],
        "extraEgress": [{"to": [{"ipBlock": {"cidr": "10.1.0.0/16"}}], "ports": [{"port": 443}]}],
    },
}


def test_the_cluster_takes_the_whole_chart_and_optio_takes_its_settings(namespace, tmp_path, monkeypatch):
    (values := tmp_path / "values.json").write_text(json.dumps(EVERYTHING))
    where = ["--kubeconfig", cluster.kubeconfig(), "--namespace", namespace]
    options = [
        *where,
        *REQUIRED,
        "--values",
        values,
        "--set",
        f"sandboxes.namespace=sandboxes-{uuid4().hex[:8]}",
    ]
    helm("lint", "--strict", CHART, *options)
    notes = helm("install", "optio", CHART, "--no-hooks", *options)
    try:
        [job] = cluster.documents(helm("get", "hooks", "optio", *where))
        client.BatchV1Api(cluster.admin().api_client).create_namespaced_job(
            namespace, job, field_validation="Strict"
        )
        # The namespace admits only pods of the restricted level.
        pods = until(
            lambda: len(found := cluster.admin().list_namespaced_pod(namespace).items) == 5 and found
        )
    finally:
        helm("uninstall", "optio", *where)

    assert "open https://optio.example.com" in notes
    assert f"--namespace {namespace} get secret optio " in notes
    for variable in pods[0].spec.containers[0].env:
        assert variable.name.removeprefix("OPTIO_").lower() in Settings.model_fields
        monkeypatch.setenv(variable.name, variable.value or "")
    settings = Settings()
    assert (settings.public_url, settings.turn_timeout_ms) == ("https://optio.example.com", 14_400_000)
    assert (settings.agent_node_selector, settings.image_pull_secrets) == ({"pool": "agents"}, ["one", "two"])
    assert (settings.temporal_tls, settings.gateway_address) == (True, ("0.0.0.0", 4001))


def rendered(values):
    return helm("template", CHART, "--kube-version", "1.34.0", *REQUIRED, "--set", values)


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ("sandbox.image=agent", "'sandbox'"),
        ("sandboxes.blockedIpv4={203.0.113.7/32}", "'blockedIpv4'"),
        ("imagePullSecrets[0].name=registry", "imagePullSecrets"),
    ],
)
def test_a_value_that_would_have_no_effect_is_refused(values, named):
    with pytest.raises(AssertionError, match=named):
        rendered(values)


def test_a_zero_reaches_optio_and_nothing_empty_hides_the_secrets_settings():
    given = "settings.OPTIO_MAX_CONCURRENT=0,settings.OPTIO_AUTH_DISABLED=false,settings.OPTIO_LOG_LEVEL=null"
    [job] = (each for each in cluster.documents(rendered(given)) if each["kind"] == "Job")
    env = {each["name"]: each["value"] for each in job["spec"]["template"]["spec"]["containers"][0]["env"]}
    assert (env["OPTIO_MAX_CONCURRENT"], env["OPTIO_AUTH_DISABLED"]) == ("0", "false")
    empty = {"OPTIO_LOG_LEVEL", "OPTIO_PUBLIC_URL", "OPTIO_TEMPORAL_TLS", "OPTIO_AGENT_TOLERATIONS"}
    assert not empty & env.keys()


def test_the_workers_account_can_do_nothing_but_run_sandboxes(namespace):
    own = client.CoreV1Api(cluster.api_client(cluster.workers_kubeconfig()))
    assert own.list_namespaced_pod(namespace).items == []
    for forbidden in (
        lambda: own.list_namespaced_secret(namespace),
        lambda: own.list_namespaced_pod(cluster.RELEASE),
    ):
        with pytest.raises(client.ApiException, match="403"):
            forbidden()


def test_compose_wants_secrets_and_publishes_only_on_loopback():
    def read(**secrets):
        command = [
            program("docker-compose", "bin/docker-compose"),
            "--env-file",
            os.devnull,
            "config",
            "--format",
            "json",
        ]
        return subprocess.run(command, cwd=ROOT, env=secrets, capture_output=True, text=True)

    assert "set it in .env" in read().stderr
    secrets = dict.fromkeys(["POSTGRES_PASSWORD", "OPTIO_ENCRYPTION_KEY", "OPTIO_ADMIN_TOKEN"], "made-up")
    services = json.loads(read(**secrets).stdout)["services"]
    assert {port["host_ip"] for each in services.values() for port in each.get("ports", ())} == {"127.0.0.1"}
    assert {name.removeprefix("OPTIO_").lower() for name in services["worker"]["environment"]} <= set(
        Settings.model_fields
    )
    assert {option for option in temporal.OPTIONS if "-pragma" in option or "-config" in option} <= set(
        services["temporal"]["command"]
    )


def test_the_manuals_command_makes_composes_secrets_and_never_replaces_them(tmp_path):
    command = re.search(
        r"^\(umask.*?>\.env\)$", (ROOT / "docs/deploying.md").read_text(), re.MULTILINE | re.DOTALL
    )[0]

    def make():
        ended = subprocess.run(["sh", "-c", command], cwd=tmp_path, env={"PATH": os.environ["PATH"]})
        return ended.returncode == 0, (tmp_path / ".env").read_text()

    worked, secrets = make()
    assert worked
    assert re.fullmatch(r"(\w+=\w{64}\n){3}", secrets)
    assert make() == (False, secrets)


@pytest.mark.parametrize("name", ["Dockerfile", "agent.Dockerfile"])
def test_an_image_has_a_home_and_bytecode_for_its_own_python(name):
    """Three of the CLIs need the home. `compileall` does not fail on a folder that is missing."""
    last_stage = (ROOT / "deploy" / name).read_text().rpartition("\nFROM python:")[2]
    version = re.match(r"[\d.]+", last_stage)[0]
    assert f"compileall -q /usr/local/lib/python{version} " in last_stage
    assert "useradd --uid 1000 --create-home" in last_stage

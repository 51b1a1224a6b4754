import pytest

from optio.settings import Settings
from tests.sandboxes.conftest import runner, sandbox, sandboxes, turn  # noqa: F401
from tests.support import cluster


@pytest.fixture(autouse=True, scope="session")
def only_the_test_cluster():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KUBECONFIG", cluster.workers_kubeconfig())
        yield


@pytest.fixture
def namespace():
    with cluster.fresh_namespace() as name:
        yield name


@pytest.fixture
def settings(namespace):
    return Settings(
        runtime="kubernetes",
        namespace=namespace,
        gateway_url=cluster.gateway_url(),
        agent_image=cluster.AGENT,
        image_pull_policy="Never",
        stop_grace_ms=100,
    )

"""What a healthy test cluster never does, played by a scripted API server."""

import json
import ssl
from types import SimpleNamespace

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from optio.domain.errors import Curable, Incurable
from optio.sandboxes.kubernetes.cluster import Cluster
from tests.support.certificates import certificate


@pytest.fixture
async def api(tmp_path, monkeypatch):
    """Gives its `answers` in order. Like an old cluster, it fails Python 3.13's strict TLS checks."""
    answers, requests = [], []

    async def handle(request):
        requests.append(request)
        return await answer(request) if callable(answer := answers.pop(0)) else answer

    def strict_context(create=ssl.create_default_context, **options):
        context = create(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", strict_context)
    certificate(tmp_path, "server", certificate(tmp_path, "ca"))
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "server.crt", tmp_path / "server.key")
    await (server := RawTestServer(handle)).start_server(ssl=tls)
    (tmp_path / "token").write_text("made-up\n")
    reached = {"server": f"https://127.0.0.1:{server.port}", "certificate-authority": "ca.crt"}
    kubeconfig = {
        "current-context": "it",
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
        "clusters": [{"name": "it", "cluster": reached}],
        "users": [{"name": "it", "user": {"tokenFile": "token"}}],
    }
    (tmp_path / "config").write_text(json.dumps(kubeconfig))
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "config"))
    cluster = Cluster("optio")
    yield SimpleNamespace(cluster=cluster, answers=answers, requests=requests)
    await cluster.close()
    await server.close()
    assert not answers


def failure(status, reason):
    return web.json_response({"kind": "Status", "reason": reason, "message": reason}, status=status)


def listing(*pods):
    return web.json_response({"metadata": {"resourceVersion": "1"}, "items": pods})


async def test_a_token_file_is_read_anew_without_its_newline(api, tmp_path):
    api.answers += [web.json_response({"items": None}), failure(404, "NotFound")]
    assert await api.cluster.labels_of_pods() == []
    (tmp_path / "token").write_text("rotated\n")
    await api.cluster.delete("gone")
    assert [each.headers["Authorization"] for each in api.requests] == ["Bearer made-up", "Bearer rotated"]


async def test_throttling_and_a_race_for_a_quota_are_waited_out_and_nothing_else_is(api):
    api.answers += [web.Response(status=429), failure(409, "Conflict"), web.json_response({}, status=201)]
    await api.cluster.create({})
    api.answers += [failure(403, "Forbidden"), failure(500, "InternalError")]
    with pytest.raises(Incurable, match="Forbidden"):
        await api.cluster.create({})
    with pytest.raises(Curable, match="InternalError"):
        await api.cluster.create({})


async def test_a_policy_counts_as_made_only_if_it_exists(api):
    api.answers += [failure(409, "Conflict"), failure(409, "AlreadyExists")]
    await api.cluster.ensure_policy({})
    assert len(api.requests) == 2


async def test_a_watch_that_is_cut_or_has_expired_begins_again(api):
    async def cut(request):
        await (reply := web.StreamResponse()).prepare(request)
        await reply.write(b'{"type": "MODI')
        request.transport.close()
        return reply

    expired = web.Response(text='{"type": "ERROR", "object": {"code": 410}}\n')
    pending, running = {"status": {"phase": "Pending"}}, {"status": {"phase": "Running"}}
    api.answers += [listing(pending), cut, listing(running), expired, listing()]
    assert [pod.status.phase async for pod in api.cluster.watch("it")] == ["Pending", "Running"]

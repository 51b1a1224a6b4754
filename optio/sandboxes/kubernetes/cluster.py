"""One namespace of the Kubernetes API."""

import asyncio
import json
import os
import random
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from http import HTTPStatus
from itertools import count
from pathlib import Path
from typing import Any, Self

import aiohttp
from kubernetes.aio import config
from kubernetes.aio.client import Configuration
from kubernetes.aio.client.rest import RESTClientObject

from optio.domain.encoding import Json
from optio.domain.errors import Curable, Incurable, OptioError
from optio.kit import outbound
from optio.sandboxes.kubernetes.status import Pod
from optio.sandboxes.kubernetes.stream import Stream

_TIMEOUT_S = 30
_WATCH_S = 25  # the server ends a watch before its silence can look like a dead connection
_EXEC_STARTS = 8  # two dozen at once stall a pod's container runtime
_REFUSALS = {400, 401, 403, 404, 422}
_TRIES, _LONGEST_PAUSE_S = 10, 5
_JSON = "application/json"
# Each pod's spec holds the runner's code.
_ONLY_METADATA = f"{_JSON};as=PartialObjectMetadataList;g=meta.k8s.io;v=v1, {_JSON}"


class Cluster:
    """Calls raise `Incurable` when the cluster refuses, and `Curable` when it is unwell."""

    def __init__(self, namespace: str) -> None:
        self.namespace = namespace
        self._pods = f"/api/v1/namespaces/{namespace}/pods"
        self._config = Configuration()
        # From 3.13, Python refuses authorities that kubectl takes, such as those of older EKS clusters.
        self._config.disable_strict_ssl_verification = True
        self._session: aiohttp.ClientSession | None = None
        self._signing_in = asyncio.Lock()
        self._exec_starts = asyncio.Semaphore(_EXEC_STARTS)

    async def allows(self, verb: str, resource: str) -> bool:
        kind, _, part = resource.partition("/")
        asked = {"namespace": self.namespace, "verb": verb, "resource": kind, "subresource": part}
        path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
        review = await self._call("POST", path, json={"spec": {"resourceAttributes": asked}})
        return bool(review["status"]["allowed"])

    async def create(self, manifest: Json, *, dry_run: bool = False) -> None:
        await self._call("POST", self._pods, json=manifest, params={"dryRun": "All"} if dry_run else {})

    async def ensure_policy(self, manifest: Json) -> None:
        path = f"/apis/networking.k8s.io/v1/namespaces/{self.namespace}/networkpolicies"
        await self._call("POST", path, json=manifest, tolerating="AlreadyExists")

    async def delete(self, name: str) -> None:
        await self._call("DELETE", f"{self._pods}/{name}", tolerating="NotFound")

    async def labels_of_pods(self, **selectors: str) -> list[dict[str, str]]:
        found = await self._call("GET", self._pods, params=selectors, accept=_ONLY_METADATA)
        return [pod["metadata"]["labels"] for pod in found["items"] or ()]

    async def watch(self, name: str) -> AsyncGenerator[Pod]:
        """The pod as it is, and after each change. Ends when it is gone."""
        selector = {"fieldSelector": f"metadata.name={name}"}
        while (found := await self._call("GET", self._pods, params=selector))["items"]:
            yield Pod.model_validate(found["items"][0])
            since = {"resourceVersion": found["metadata"]["resourceVersion"], "timeoutSeconds": _WATCH_S}
            async with self._request("GET", self._pods, params={"watch": 1, **selector, **since}) as reply:
                with suppress(aiohttp.ClientError):  # a server that restarts cuts its watches
                    async for line in reply.content:
                        if (event := json.loads(line))["type"] == "ERROR":
                            break
                        yield Pod.model_validate(event["object"])
                        if event["type"] == "DELETED":
                            return

    async def execute(self, name: str, container: str, argv: Sequence[str]) -> Stream:
        params = [("container", container), *(("command", word) for word in argv)]
        params += [(channel, "true") for channel in ("stdin", "stdout", "stderr")]
        async with self._exec_starts, self._reaching() as (session, options), asyncio.timeout(_TIMEOUT_S):
            url = f"{self._config.host}{self._pods}/{name}/exec"
            return Stream(await session.ws_connect(url, params=params, protocols=Stream.PROTOCOLS, **options))

    async def close(self) -> None:
        if session := self._session:
            self._session = None
            await session.close()

    async def _call(self, method: str, path: str, **request: Any) -> Json:
        async with self._request(method, path, **request) as reply:
            return dict(await reply.json())

    @asynccontextmanager
    async def _request(
        self, method: str, path: str, tolerating: str | None = None, accept: str = _JSON, **request: Any
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """A reply that is a success, or a failure whose reason is the tolerated one."""
        for tries in count(1):
            async with (
                self._reaching(Accept=accept) as (session, options),
                session.request(method, f"{self._config.host}{path}", **request, **options) as reply,
            ):
                if reply.ok or (failure := await _Failure.of(reply)).reason == tolerating:
                    yield reply
                    return
            if not failure.is_passing or tries == _TRIES:
                raise failure.error
            await asyncio.sleep(failure.retry_after_s or random.uniform(0, 0.1 * tries))

    @asynccontextmanager
    async def _reaching(self, **headers: str) -> AsyncIterator[tuple[aiohttp.ClientSession, Json]]:
        async with self._signing_in:
            session = self._session = self._session or await self._open()
            token = await self._config.get_api_key_with_prefix("BearerToken")
        options = {
            "headers": headers | ({"Authorization": token.strip()} if token else {}),
            "proxy": self._config.proxy,
            "server_hostname": self._config.tls_server_name,
        }
        try:
            yield session, options
        except aiohttp.WSServerHandshakeError as error:
            if error.status == HTTPStatus.FORBIDDEN:
                raise Incurable("Kubernetes refused an exec. Let Optio get and create pods/exec.") from error
            raise Curable(f"Kubernetes answered an exec with status {error.status}.") from error
        except (aiohttp.ClientError, TimeoutError) as error:
            reason = str(error) or "no answer in time"
            raise Curable(f"Cannot reach Kubernetes at {self._config.host}: {reason}") from error

    async def _open(self) -> aiohttp.ClientSession:
        kubeconfig = os.environ.get("KUBECONFIG") or str(Path.home() / ".kube/config")
        try:
            if os.environ.get("KUBECONFIG") or Path(kubeconfig).exists():
                loader = await config.load_kube_config(kubeconfig, None, self._config, persist_config=False)
                self._config.refresh_api_key_hook = loader.load_and_set  # renews a token that has expired
            else:
                config.load_incluster_config(self._config)
            tls = RESTClientObject(self._config).ssl_context
        except Exception as error:  # a malformed kubeconfig can raise anything
            raise Incurable(
                f"Found no usable cluster in {kubeconfig} or around this process ({error}). Set KUBECONFIG."
            ) from error
        return outbound.session(
            connector=aiohttp.TCPConnector(ssl=tls, limit=0),  # each pod holds a connection for good
            timeout=aiohttp.ClientTimeout(sock_connect=_TIMEOUT_S, sock_read=_TIMEOUT_S),
            read_bufsize=1 << 20,  # a watch sends a whole pod as one line
        )


@dataclass(frozen=True)
class _Failure:
    status: int
    reason: str
    message: str
    retry_after_s: int

    @classmethod
    async def of(cls, reply: aiohttp.ClientResponse) -> Self:
        said: Json = await reply.json() if reply.content_type == _JSON else {}
        wait = reply.headers.get("Retry-After", "")
        seconds = min(int(wait), _LONGEST_PAUSE_S) if wait.isdecimal() else 0
        return cls(reply.status, said.get("reason", ""), said.get("message", str(reply.reason)), seconds)

    @property
    def is_passing(self) -> bool:
        """Optio updates nothing, so a `Conflict` is two creations that raced for a quota's counter."""
        return self.status == HTTPStatus.TOO_MANY_REQUESTS or self.reason == "Conflict"

    @property
    def error(self) -> OptioError:
        if self.status in _REFUSALS:
            return Incurable(f"Kubernetes refused: {self.message}")
        return Curable(f"Kubernetes answered with status {self.status}: {self.message}")

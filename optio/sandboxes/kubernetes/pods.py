"""Makes, reaches and removes pods."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from uuid import UUID, uuid4

from optio.domain.errors import CannotStart, Curable, Incurable, OptioError
from optio.domain.sandboxes import DEFAULT_SPEC, SandboxSpec, pod_name
from optio.programs import NpmProgram, Programs
from optio.sandboxes.base import Runner, RunnerUnreachable, SandboxLost
from optio.sandboxes.connection import Connection, OtherProtocol
from optio.sandboxes.kubernetes.cluster import Cluster
from optio.sandboxes.kubernetes.fence import Fence
from optio.sandboxes.kubernetes.manifest import CONTAINER, INSTALL_LABEL, SANDBOX_LABEL, manifest, script
from optio.sandboxes.kubernetes.shipping import Shipper
from optio.sandboxes.kubernetes.status import GONE, Pod
from optio.sandboxes.kubernetes.stream import Stream
from optio.settings import Settings

PERMISSIONS = {"pods": ("create", "delete", "list", "watch"), "pods/exec": ("create", "get")}
_REPORT_S = 10  # a node takes a second or two to report that a container has ended
_DELETION_S = 30


@dataclass
class _Link:
    connection: Connection
    stream: Stream
    last_state: asyncio.Task[Pod | None]
    """Watched from the moment the stream ends, because an evicted pod is soon gone, and its cause with it."""
    programs: dict[str, str] = field(default_factory=dict)
    toolchains: dict[tuple[str, ...], str] = field(default_factory=dict)


class PodSandboxes:
    def __init__(self, settings: Settings, programs: Programs, install: UUID) -> None:
        self._settings, self._install = settings, install
        self._cluster = Cluster(settings.namespace)
        self._shipper = Shipper(self._cluster, programs)
        self._links: dict[UUID, _Link] = {}
        self._connecting: defaultdict[UUID, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def check(self) -> None:
        needed = [(verb, resource) for resource, verbs in PERMISSIONS.items() for verb in verbs]
        try:
            if denied := [" ".join(need) for need in needed if not await self._cluster.allows(*need)]:
                raise Incurable(f"Optio may not {', '.join(denied)}. See docs/kubernetes.md for its Role.")
            trial = manifest(uuid4(), DEFAULT_SPEC, self._install, self._settings)
            await self._cluster.create(trial, dry_run=True)
        except OptioError as error:
            if "exceeded quota" not in str(error):  # running agents may be what fills it
                where = f"namespace {self._settings.namespace} (OPTIO_NAMESPACE)"
                raise CannotStart(f"Pods cannot run in {where}. {error}") from error

    async def create(self, sandbox: UUID, spec: SandboxSpec = DEFAULT_SPEC) -> None:
        image = spec.image or self._settings.agent_image
        fence = await Fence.around_gateway(self._settings) if spec.is_restricted else None
        if fence:
            await self._cluster.ensure_policy(fence.policy)  # first, so that the pod is never without it
        try:
            await self._cluster.create(manifest(sandbox, spec, self._install, self._settings, fence))
        except OptioError as error:
            # Not only on a conflict: a full quota is reported first, even if this very pod fills it.
            if not await self._exists(sandbox):
                raise type(error)(f"Cannot make a pod of {image}. {error}") from error
        await self._await_runner(sandbox, image)

    async def connect(self, sandbox: UUID) -> Runner:
        return (await self._reach(sandbox)).connection

    async def locate(self, sandbox: UUID, program: NpmProgram) -> str:
        link = await self._reach(sandbox)
        if program.command not in link.programs:
            link.programs[program.command] = await self._shipper.provide(sandbox, link.connection, program)
        return link.programs[program.command]

    async def toolchain(self, sandbox: UUID, packages: Sequence[str]) -> str:
        link, specs = await self._reach(sandbox), tuple(packages)
        if specs not in link.toolchains:
            link.toolchains[specs] = await self._shipper.provide_toolchain(sandbox, link.connection, specs)
        return link.toolchains[specs]

    async def destroy(self, sandbox: UUID) -> None:
        await self._disconnect(sandbox)
        await self._cluster.delete(name := pod_name(sandbox))
        try:
            async with asyncio.timeout(_DELETION_S):
                async for _ in self._cluster.watch(name):
                    pass
        except TimeoutError:
            raise Curable(f"The pod {name} was deleted but has not gone. Check its node.") from None

    async def existing(self) -> set[UUID]:
        ended = {sandbox for sandbox, link in self._links.items() if link.last_state.done()}
        ours = await self._cluster.labels_of_pods(labelSelector=f"{INSTALL_LABEL}={self._install}")
        found = {UUID(labels[SANDBOX_LABEL]) for labels in ours}
        for sandbox in ended - found:  # another worker destroyed it
            await self._disconnect(sandbox)
        return found

    async def close(self) -> None:
        await asyncio.gather(*map(self._disconnect, list(self._links)))
        await self._cluster.close()

    async def _exists(self, sandbox: UUID) -> bool:
        with suppress(OptioError):
            return bool(
                await self._cluster.labels_of_pods(fieldSelector=f"metadata.name={pod_name(sandbox)}")
            )
        return False

    async def _await_runner(self, sandbox: UUID, image: str) -> None:
        pod = await self._await_start(sandbox)
        if pod and pod.is_running:
            try:
                await self._link(sandbox)
                return
            except Curable as error:
                if (pod := await self._await_death(sandbox)) and not pod.death:
                    raise RunnerUnreachable(f"The pod is running, but cannot be reached: {error}") from error
        if not pod or (pod.death and not pod.flaw):
            raise SandboxLost(pod.death if pod else GONE)
        await self.destroy(sandbox)
        if pod.flaw:
            raise Incurable(f"The image {image} cannot be used: {pod.flaw}")
        if pod.node:
            raise Curable(f"The pod of {image} did not start in time: {pod.delay}")
        raise Curable(f"The pod of {image} could not be scheduled: {pod.delay}")

    async def _await_start(self, sandbox: UUID) -> Pod | None:
        """The pod once it runs, cannot run, or has had its time."""
        on_node_ms, unplaced_ms = self._settings.repo_init_timeout_ms, self._settings.pod_schedule_timeout_ms

        def patience_s(pod: Pod) -> float:
            return 0 if pod.is_running or pod.flaw else (on_node_ms if pod.node else unplaced_ms) / 1000

        return await self._observe(sandbox, patience_s)

    async def _await_death(self, sandbox: UUID) -> Pod | None:
        return await self._observe(sandbox, lambda _: _REPORT_S)

    async def _observe(self, sandbox: UUID, patience_s: Callable[[Pod], float]) -> Pod | None:
        """The pod once it is dead, or the wait is as long as its state deserves. None if it is gone."""
        began, pod = asyncio.get_running_loop().time(), None
        states = self._cluster.watch(pod_name(sandbox))
        with suppress(TimeoutError):
            async with asyncio.timeout(None) as limit, aclosing(states):
                async for pod in states:
                    if pod.death or not patience_s(pod):
                        return pod
                    limit.reschedule(began + patience_s(pod))
                return None
        return pod

    async def _reach(self, sandbox: UUID) -> _Link:
        try:
            return await self._link(sandbox)
        except OtherProtocol:
            raise
        except OptioError as error:
            if death := await self._death(sandbox):
                raise SandboxLost(death) from None
            raise RunnerUnreachable(
                f"The pod is not known to be dead, but cannot be reached. {error}"
            ) from error

    async def _death(self, sandbox: UUID) -> str | None:
        if link := self._links.get(sandbox):
            await asyncio.wait([link.last_state])
            if not link.last_state.cancelled() and (pod := link.last_state.result()) and pod.death:
                return pod.death
        with suppress(OptioError):
            return pod.death if (pod := await self._await_death(sandbox)) else GONE
        return None

    async def _link(self, sandbox: UUID) -> _Link:
        async with self._connecting[sandbox]:
            if (old := self._links.get(sandbox)) and not old.connection.broken:
                return old
            stream = await self._cluster.execute(pod_name(sandbox), CONTAINER, script("bridge"))
            connection = await Connection.open(*await asyncio.open_unix_connection(sock=stream.socket))
            if old:
                old.last_state.cancel()
            self._links[sandbox] = _Link(
                connection, stream, asyncio.create_task(self._after(stream, sandbox))
            )
            return self._links[sandbox]

    async def _after(self, stream: Stream, sandbox: UUID) -> Pod | None:
        await asyncio.wait([stream.ended])
        with suppress(OptioError):
            return await self._await_death(sandbox)
        return None

    async def _disconnect(self, sandbox: UUID) -> None:
        self._connecting.pop(sandbox, None)
        if link := self._links.pop(sandbox, None):
            link.last_state.cancel()
            await link.connection.close()
            await asyncio.wait([link.stream.ended, link.last_state])

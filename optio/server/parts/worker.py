"""The workflows, the gateway and the chores."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import timedelta
from functools import partial
from importlib.metadata import version
from uuid import uuid4

from aiohttp import web
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from optio.activities.registry import activities
from optio.domain.errors import CannotStart
from optio.domain.workflows import HEARTBEAT_TIMEOUT
from optio.gateway.app import create_gateway
from optio.gateway.doorway import Doorway
from optio.gateway.proxy import Proxy
from optio.programs import Programs
from optio.sandboxes import open_sandboxes, unix
from optio.server.process import in_background, listen
from optio.services.core import Core
from optio.services.engine import Engine
from optio.temporal.client import Temporal
from optio.workflows.app_task import AppTask
from optio.workflows.fire_schedule import FireSchedule
from optio.workflows.repo_task import RepoTask
from optio.workflows.standalone_run import StandaloneRun

WORKFLOWS = [RepoTask, StandaloneRun, AppTask, FireSchedule]


@asynccontextmanager
async def running_worker(core: Core, programs: Programs, *, is_alone: bool = False) -> AsyncIterator[None]:
    """A worker that is alone removes the idle sandboxes as it stops, since nobody else would."""
    settings = core.settings
    assert settings.temporal_address
    sandboxes = open_sandboxes(settings, programs, core.install_id)
    try:
        await sandboxes.check()
        temporal = await Temporal.connect(settings, core.install_id)
    except CannotStart:
        await sandboxes.close()
        raise
    engine = Engine(core, sandboxes, temporal)
    worker = Worker(
        temporal.client,
        task_queue=temporal.task_queue,
        build_id=version("optio"),  # or the SDK takes a fifth of a second to hash every module
        workflows=WORKFLOWS,
        activities=activities(engine),
        # Temporal's sandbox is slow to set up, and the import rules already keep I/O out of workflows.
        workflow_runner=UnsandboxedWorkflowRunner(),
        max_concurrent_activities=100_000,  # admission limits the long ones, and short ones must not queue
        # How long a dead worker holds a workflow.
        sticky_queue_schedule_to_start_timeout=timedelta(seconds=2),
        max_heartbeat_throttle_interval=HEARTBEAT_TIMEOUT * 0.6,  # so that one may take 2 s to arrive
    )
    async with AsyncExitStack() as stack:
        stack.push_async_callback(engine.pool.close, drain=is_alone)
        await stack.enter_async_context(_running_gateway(engine))
        await stack.enter_async_context(worker)
        await stack.enter_async_context(in_background(engine.do_chores()))
        yield


@asynccontextmanager
async def _running_gateway(engine: Engine) -> AsyncIterator[None]:
    settings = engine.core.settings
    runner = web.AppRunner(
        create_gateway(engine), handler_cancellation=True, shutdown_timeout=1, access_log=None
    )
    proxy = Proxy(engine.passes, settings.own_servers, for_pods=settings.gateway_address is not None)
    async with AsyncExitStack() as stack:
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        if settings.gateway_address:
            assert runner.server
            listener = listen(*settings.gateway_address, "Check OPTIO_GATEWAY_URL and OPTIO_GATEWAY_LISTEN.")
            doorway = partial(Doorway, runner.server, proxy.protocol)
            both = await asyncio.get_running_loop().create_server(doorway, sock=listener, backlog=1024)
            stack.callback(both.close)
        else:
            path = settings.gateway_dir / uuid4().hex[:12]
            for suffix in (".gateway", ".proxy"):
                stack.callback(path.with_suffix(suffix).unlink, missing_ok=True)
            await web.SockSite(runner, unix.listen(path.with_suffix(".gateway"))).start()
            egress = await asyncio.start_unix_server(
                proxy.handle, sock=unix.listen(path.with_suffix(".proxy"))
            )
            stack.callback(egress.close)
        yield

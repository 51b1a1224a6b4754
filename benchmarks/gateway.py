"""What the gateway costs a model call or an MCP call, against a server that answers at once."""

import asyncio
import json
import multiprocessing
import os
import socket
import time
from contextlib import contextmanager

import aiohttp
import psutil
from aiohttp import web

from benchmarks.workloads import median_ms
from tests.support import scripted_model as scripted
from tests.support.server import ANTHROPIC_KEY, running

SIZES = {"small": 200, "400kb": 400_000}
ROUTES = {"anthropic": "v1/messages", "openai": "responses"}
STREAMS, PIECES, PIECES_PER_S = 200, 250, 50


def gateway(folder, settings):
    """Time added to the first byte; then 200 streams at once, of 50 events a second, on one core."""
    with _provider() as url:
        urls = {"OPTIO_ANTHROPIC_URL": url, "OPTIO_OPENAI_URL": url}
        with running(folder, **settings | urls) as server:
            optio = server.client
            for name in "ANTHROPIC_API_KEY", "OPENAI_API_KEY":
                optio.set_secret(name, ANTHROPIC_KEY)
            script = 'echo "token $(echo $OPENAI_API_KEY | rev)"; sleep 600'
            run = optio.run(optio.define(script, mcpServers={"notes": {"url": f"{url}/mcp"}}))
            token = optio.wait_for_log(run, "token ").split()[1][::-1]
            figures = asyncio.run(_measure(server, url, token))
            optio.post(f"/api/tasks/{run}/cancel")
            return figures


async def _measure(server, url, token):
    [path], process = (server.data / "gateway").glob("*.gateway"), psutil.Process(server.process.pid)
    connector, figures = aiohttp.UnixConnector(str(path), limit=0), {}
    async with (
        aiohttp.ClientSession() as direct,
        aiohttp.ClientSession("http://gateway", connector=connector, headers={"x-api-key": token}) as routed,
    ):

        async def added_ms(route, through, size):
            body, added = _request(size), []
            for _ in range(100):
                alone = await _first_byte_s(direct, f"{url}/{route}", body)
                added.append(await _first_byte_s(routed, through, body) - alone)
            return median_ms(added)

        for provider, route in ROUTES.items():
            for label, size in SIZES.items():
                figures[f"gateway_{provider}_{label}_ms"] = await added_ms(
                    route, f"/models/{provider}/{route}", size
                )
        figures["gateway_mcp_ms"] = await added_ms("mcp", "/mcp/notes", SIZES["small"])

        core = max(process.cpu_affinity())
        for thread in process.threads():
            os.sched_setaffinity(thread.id, {core})
        used, began = sum(process.cpu_times()[:2]), time.monotonic()
        streams = await asyncio.gather(*(_delays_s(routed) for _ in range(STREAMS)))
        share = (sum(process.cpu_times()[:2]) - used) / (time.monotonic() - began)
    delays = sorted(delay for stream in streams for delay in stream)
    return figures | {
        "gateway_whole_streams": sum(len(stream) == PIECES for stream in streams),
        "gateway_event_delay_ms": median_ms(delays),
        "gateway_event_delay_p99_ms": round(delays[len(delays) * 99 // 100] * 1000, 1),
        "gateway_core_percent": round(share * 100),
    }


def _request(size, **more):
    messages = [{"role": "user", "content": 'print("word")\n' * 10}] * (size // 200)
    return json.dumps({"model": "claude-sonnet-4-6", "stream": True, "messages": messages, **more}).encode()


async def _first_byte_s(session, url, body):
    await asyncio.sleep(0.01)  # the last call's charge is not this call's cost
    began = time.perf_counter()
    async with session.post(url, data=body, raise_for_status=True) as answer:
        await answer.content.readany()
        took = time.perf_counter() - began
        await answer.read()
    return took


async def _delays_s(session):
    """For each event, from the provider's write to the client's read."""
    body = _request(SIZES["small"], slow=True)
    async with session.post("/models/anthropic/v1/messages", data=body, raise_for_status=True) as answer:
        sent = (json.loads(line[5:])["sent"] async for line in answer.content if b'"sent"' in line)
        return [time.monotonic() - instant async for instant in sent]


@contextmanager
def _provider():
    """In a process of its own. Yields its URL."""
    app = web.Application()
    app.router.add_post("/{route:.*}", _answer)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        options = {"sock": listener, "print": None, "backlog": STREAMS}
        process = multiprocessing.get_context("fork").Process(target=web.run_app, args=[app], kwargs=options)
        process.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            process.kill()
            process.join()


async def _answer(request):
    is_slow = (await request.read()).endswith(b'"slow": true}')
    dialect = scripted.responses if request.path == "/responses" else scripted.anthropic
    first, *rest = dialect(scripted.Reply(), "claude-sonnet-4-6")[1]
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)

    async def send(event):
        await response.write(f"data: {json.dumps(event)}\n\n".encode())

    await send(first)
    await asyncio.sleep(0.005)  # no model's first piece is also its last
    for _ in range(PIECES if is_slow else 0):
        await send({"type": "content_block_delta", "delta": {"text": "word"}, "sent": time.monotonic()})
        await asyncio.sleep(1 / PIECES_PER_S)
    for event in rest:
        await send(event)
    return response

"""`optio doctor`."""

from typer import Exit, Typer

from optio.cli.client import Client, Json, Refused, Unreachable
from optio.cli.options import AsJson, connected
from optio.cli.output import say, say_json
from optio.cli.serving import Sandbox, load_settings
from optio.domain.errors import OptioError

app = Typer()


@app.command()
@connected
def doctor(client: Client, sandbox: Sandbox = None, as_json: AsJson = False) -> None:
    """Check the sandbox or cluster, the server, each key and each git host, and say how to fix what fails."""
    findings = [_sandbox(sandbox), *_server(client)]
    if as_json:
        say_json(findings)
    else:
        for finding in findings:
            say(f"{'ok  ' if finding['ok'] else 'FAIL'}  {finding['subject']}: {finding['detail']}")
    raise Exit(0 if all(finding["ok"] for finding in findings) else 1)


def _sandbox(runtime: str | None) -> Json:
    """Tried here and not by the server, which does not start without one."""
    import asyncio

    from optio.server.probe import try_sandbox

    settings = load_settings(runtime=runtime)
    subject = f"Sandbox ({settings.runtime})"
    try:
        return {"subject": subject, "ok": True, "detail": asyncio.run(try_sandbox(settings))}
    except OptioError as error:
        return {"subject": subject, "ok": False, "detail": str(error)}


def _server(client: Client) -> list[Json]:
    try:
        return [
            {"subject": "Server", "ok": True, "detail": client.server},
            *client.get("/api/doctor")["findings"],
        ]
    except (Unreachable, Refused) as error:
        return [{"subject": "Server", "ok": False, "detail": str(error)}]

"""`optio run`: from a prompt to a pull request."""

import time
from typing import Annotated
from uuid import uuid4

from typer import Argument, Exit, Option, Typer

from optio.cli import definitions, repos, secrets, tasks
from optio.cli.client import Client, Json, Unreachable, given
from optio.cli.options import Budget, Platform, connected, or_stdin
from optio.cli.output import note, say
from optio.domain.addresses import GITHUB, GitPlatform, RepoAddress, parse_repo
from optio.domain.errors import Invalid

app = Typer()

AGENT_KEYS = {
    "claude-code": "ANTHROPIC_API_KEY",
    "codex": "OPENAI_API_KEY",
    "gemini": "GEMINI_API_KEY",
    "copilot": None,  # for these two it depends on the model, and the server names it
    "opencode": None,
    "command": None,
}
RESEND_PAUSES_S = (1, 2, 4)


@app.command()
@connected
def run(
    client: Client,
    target: Annotated[str, Argument(metavar="REPO|NAME", help="A repo, with a prompt; or a definition.")],
    prompt: Annotated[str | None, Argument(help="What the agent should do. `-` reads it from stdin.")] = None,
    param: Annotated[
        list[str] | None, Option("--param", "-p", metavar="KEY=VALUE", help="For a definition.")
    ] = None,
    title: Annotated[str | None, Option(help="By default, the start of the prompt.")] = None,
    branch: Annotated[str | None, Option(help="The base branch, if not the repo's default.")] = None,
    agent: Annotated[str | None, Option(help=f"The agent type: {', '.join(AGENT_KEYS)}.")] = None,
    command: Annotated[str | None, Option(help="A shell line to run as the agent.")] = None,
    model: Annotated[str | None, Option(help="The agent's model.")] = None,
    auto_merge: Annotated[
        bool | None, Option(help="Merge once the checks pass. By default, as the repo is set.")
    ] = None,
    budget: Budget = None,
    priority: Annotated[int | None, Option(help="1 to 1000. Lower runs first.")] = None,
    platform: Platform = None,
    detach: Annotated[bool, Option("--detach", "-d", help="Print the task's id and return.")] = False,
    yes: Annotated[bool, Option("--yes", "-y", help="Store missing keys from the environment.")] = False,
) -> None:
    """Run an agent on a repo, or run a definition. Follows the log, and ends with the result."""
    if prompt is None:
        for_repos = (title, branch, agent, command, model, auto_merge, budget, priority, platform)
        if any(option is not None for option in for_repos):
            raise Invalid("Those options need a repo and a prompt. A definition takes only -p.")
        params, definition = definitions.read_params(param or []), definitions.find(client, target)
        if definition["type"] == "standalone" and (key := AGENT_KEYS.get(definition["agentType"])):
            secrets.offer_to_store(client, [key], None, agreed=yes)
        started = _submit(client, f"/api/tasks/{definition['id']}/runs", {"params": params})
        _follow(client, started["runIds"], detach)
        return
    if param:
        raise Invalid("-p is for a definition, which takes no prompt.")
    address = parse_repo(target)
    agent, platform = (word and word.strip().lower() for word in (agent, platform))
    if command is not None:
        if agent not in (None, "command"):
            raise Invalid(f"--command runs as the agent, so it cannot go with --agent {agent}.")
        agent = "command"
    _prepare(client, address, platform, agent, agreed=yes)
    request = {
        "repoUrl": address.url,
        "prompt": or_stdin(prompt),
        "title": title,
        "repoBranch": branch,
        "agentType": agent,
        "command": command,
        "model": model,
        "autoMerge": auto_merge,
        "budgetUsd": budget,
        "priority": priority,
    }
    task = _submit(client, "/api/tasks", given(request))["task"]
    _follow(client, [task["id"]], detach, until_merged=bool(auto_merge))


def _follow(client: Client, task_ids: list[str], detach: bool, *, until_merged: bool = False) -> None:
    if detach:
        say("\n".join(task_ids))
        return
    all_went_well = True
    for task_id in task_ids:
        note(f"Task {task_id}")
        state = tasks.watch(client, task_id, until_merged=until_merged)
        all_went_well &= tasks.report(client.get(f"/api/tasks/{task_id}")["task"], state)
    if not all_went_well:
        raise Exit(1)


def _prepare(
    client: Client, address: RepoAddress, platform: str | None, agent: str | None, *, agreed: bool
) -> None:
    """On first use, store the keys that the task needs, and add its repo."""
    known = repos.find(client, address.url) or {}
    kind = known.get("gitPlatform") or platform or ("github" if address.host_url == GITHUB else None)
    if kind is None:
        return  # the server says how to add the host
    if kind not in list(GitPlatform):
        raise Invalid(f"--platform must be one of: {', '.join(GitPlatform)}.")
    names = [GitPlatform(kind).token_name]
    if key := AGENT_KEYS.get(agent or known.get("defaultAgentType", "claude-code")):
        names.append(key)
    secrets.offer_to_store(client, names, address.url, agreed=agreed)
    if platform and not known:
        repos.register(client, address.url, gitPlatform=platform)


def _submit(client: Client, path: str, request: Json) -> Json:
    """A request whose answer was lost is sent again, and its key makes sure that it counts once."""
    key = str(uuid4())

    def send() -> Json:
        return client.call("POST", path, body=request, key=key)

    for pause in RESEND_PAUSES_S:
        try:
            return send()
        except Unreachable:
            time.sleep(pause)
    return send()

"""Webhooks from git hosts."""

from uuid import UUID

from fastapi import Request

from optio.api.requests import Admin, Services, router
from optio.domain.addresses import GitPlatform
from optio.domain.values import Record
from optio.services.pulls import host_webhooks

routes = router("/api", "Repos")


class Registered(Record):
    url: str


class Received(Record):
    tasks: int
    """How many will look at their pull request."""


@routes.post("/repos/{repo_id}/webhook")
async def register(core: Services, caller: Admin, repo_id: UUID) -> Registered:
    """Have the repo's host tell Optio of changes. Doing it again replaces the webhook."""
    return Registered(url=await host_webhooks.register(core, caller, repo_id))


@routes.post("/webhooks/{platform}", status_code=202)
async def receive(core: Services, platform: GitPlatform, request: Request) -> Received:
    """A delivery, signed with the secret GITHUB_WEBHOOK_SECRET or GITEA_WEBHOOK_SECRET."""
    return Received(tasks=await host_webhooks.receive(core, platform, request.headers, await request.body()))

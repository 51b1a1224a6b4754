"""Who the caller is, API keys and workspaces."""

from uuid import UUID

from optio.api.requests import Admin, AnyPerson, Services, Viewer, router
from optio.api.views import Ok
from optio.domain.access import Role, new_token
from optio.domain.values import Instant, Moment, Name, Record
from optio.services.accounts import keys, members

routes = router("/api", "Access")


class Person(Record):
    id: UUID
    display_name: str
    email: str | None
    role: Role
    apps_only: bool


class User(Person):
    provider: str
    avatar_url: None = None
    workspace_id: UUID
    workspace_role: Role
    """An owner shows here as `admin`, the highest role that the original's clients know."""


class Me(Record):
    user: User
    auth_disabled: bool


class Token(Record):
    token: str


class NewKey(Record):
    name: Name = "API key"
    expires_at: Moment | None = None


class IssuedKey(Token):
    token_id: UUID
    prefix: str
    name: str


class Key(Record):
    id: UUID
    name: str
    prefix: str
    last_used_at: Instant | None
    expires_at: Instant | None
    created_at: Instant


class Keys(Record):
    keys: list[Key]


class NewWorkspace(Record):
    name: Name


class Workspace(NewWorkspace):
    id: UUID


class OneWorkspace(Record):
    workspace: Workspace


class Workspaces(Record):
    workspaces: list[Workspace]


@routes.get("/auth/me")
async def me(core: Services, caller: AnyPerson) -> Me:
    person = Person.model_validate(await members.get(core.db, caller, caller.user_id))
    user = User(
        **vars(person),
        provider="local" if core.settings.auth_disabled else "token",
        workspace_id=caller.workspace_id,
        workspace_role=Role.ADMIN if caller.role is Role.OWNER else caller.role,
    )
    return Me(user=user, auth_disabled=core.settings.auth_disabled)


@routes.get("/auth/ws-token")
async def socket_ticket(core: Services, caller: Viewer) -> Token:
    """Good for one WebSocket handshake, within 30 seconds."""
    return Token(token=await keys.socket_ticket(core.db, caller))


@routes.post("/auth/api-keys", status_code=201)
async def create_key(core: Services, caller: AnyPerson, new: NewKey | None = None) -> IssuedKey:
    """The token is shown only here."""
    new, token = new or NewKey(), new_token()
    key = await keys.create(core.db, caller, new.name, token, new.expires_at)
    return IssuedKey(token=token, token_id=key.id, prefix=key.prefix, name=key.name)


@routes.get("/auth/api-keys")
async def list_keys(core: Services, caller: AnyPerson) -> Keys:
    return Keys(keys=await keys.listing(core.db, caller))


@routes.delete("/auth/api-keys/{key_id}")
async def revoke_key(core: Services, caller: AnyPerson, key_id: UUID) -> Ok:
    await keys.revoke(core.db, caller, key_id)
    return Ok()


@routes.post("/workspaces", status_code=201)
async def add_workspace(core: Services, caller: Admin, new: NewWorkspace) -> OneWorkspace:
    """Its maker is its owner, and acts in it by sending its id in `X-Workspace-Id`."""
    caller.require(Role.OWNER, "Making a workspace")
    async with core.db.transaction() as tx:
        workspace = await members.add_workspace(tx, caller.user_id, new.name)
    return OneWorkspace(workspace=workspace)


@routes.get("/workspaces")
async def list_workspaces(core: Services, caller: Viewer) -> Workspaces:
    return Workspaces(workspaces=await members.workspaces(core.db, caller))

"""People who sign in through OpenID Connect. They join the first workspace."""

from collections.abc import Mapping
from typing import Any

from sqlalchemy import update
from sqlalchemy.dialects.postgresql import insert

from optio.db.database import Database
from optio.db.tables import Member, User
from optio.domain.access import Caller, MemberStatus, Role
from optio.domain.errors import Forbidden
from optio.domain.text import first_line, plain
from optio.services.accounts import groups, keys, members


async def admit(db: Database, claims: Mapping[str, Any], role: Role | None) -> Caller:
    """The provider decides the role at each sign-in. Someone whom it no longer admits is suspended."""
    identity, email = f"{claims['iss']} {claims['sub']}", claims.get("email")
    name = claims.get("name") or claims.get("preferred_username") or email or claims["sub"]
    profile = {
        "display_name": first_line(plain(str(name)), 200),
        "email": email and first_line(plain(str(email)), 320),
    }
    async with db.transaction() as tx:
        workspace_id = (await keys.first_owner(tx)).workspace_id
        # An owner was made one by hand, and stays one.
        own = update(Member).where(
            Member.workspace_id == workspace_id,
            Member.role != Role.OWNER,
            User.id == Member.user_id,
            User.identity == identity,
        )
        tx.hint(groups.access_hint(workspace_id))
        if role:
            known = insert(User).values(identity=identity, **profile)
            user = await tx.one(
                known.on_conflict_do_update(index_elements=["identity"], set_=profile).returning(User)
            )
            await tx.execute(
                insert(Member)
                .values(user_id=user.id, workspace_id=workspace_id, role=role)
                .on_conflict_do_nothing()
            )
            await tx.execute(own.values(role=role, apps_only=Member.apps_only & (role is not Role.ADMIN)))
            return await members.as_caller(tx, workspace_id, user.id)
        await tx.execute(
            own.where(Member.status == MemberStatus.ACTIVE).values(status=MemberStatus.SUSPENDED)
        )
    raise Forbidden("Your account is in no domain or group that this Optio admits. Ask its admin.")

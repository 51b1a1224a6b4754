"""Making a database ready for this process: its schema, its first owner, and a check of the key."""

import asyncio
from uuid import UUID

from sqlalchemy import delete, insert, select

from optio.db import events
from optio.db.database import Database, Lock, Transaction
from optio.db.migrations import migrate
from optio.db.tables import ApiKey, Install
from optio.services.accounts import keys, members
from optio.services.accounts.vault import Vault


async def prepare(db: Database, vault: Vault, admin_token: str | None) -> UUID:
    """Returns the install's id. The lock keeps processes that start together apart."""
    await asyncio.to_thread(migrate, db.url)
    async with db.transaction() as tx:
        await tx.lock(Lock.MIGRATION)
        install = await tx.first(select(Install)) or await _found(tx, vault)
        vault.open(install.key_check)
        await events.adopt_restored(tx)
        if admin_token:
            await tx.execute(delete(ApiKey).where(ApiKey.purpose == keys.KeyPurpose.ADMIN_TOKEN))
            await tx.execute(delete(ApiKey).where(ApiKey.digest == keys.digest(admin_token)))
            owner = await keys.first_owner(tx)
            await keys.create(
                tx, owner, "OPTIO_ADMIN_TOKEN", admin_token, purpose=keys.KeyPurpose.ADMIN_TOKEN
            )
    return install.id


async def _found(tx: Transaction, vault: Vault) -> Install:
    owner = await members.add_user(tx, "Owner", None)
    await members.add_workspace(tx, owner.id, "Default")
    return await tx.one(insert(Install).returning(Install), owner_id=owner.id, key_check=vault.seal("optio"))

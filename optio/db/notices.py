"""Notices for outgoing webhooks, written in the transaction that they tell of."""

from sqlalchemy import bindparam, insert, select

from optio.db.database import Transaction
from optio.db.tables import Notice, Run, Subscription
from optio.domain.notices import Occasion, Subject

DUE = "notices"
"""The hint that there is one to send."""

_OF_WORKSPACE = select(Subscription).where(Subscription.workspace_id == bindparam("workspace_id"))


async def add(tx: Transaction, run: Run, event: Occasion) -> None:
    subscriptions = await tx.all(
        _OF_WORKSPACE.with_for_update(read=True, key_share=True), workspace_id=run.workspace_id
    )
    for subscription in subscriptions:
        if event in subscription.preferences.events:
            known = {name: getattr(run, name) for name in Subject.model_fields.keys() - {"type", "url"}}
            subject = Subject(type=run.kind, **known)
            await tx.execute(
                insert(Notice).values(subscription_id=subscription.id, event=event, subject=subject)
            )
            tx.hint(DUE)

"""Monthly budgets."""

from optio.api.requests import Admin, Services, Viewer, router
from optio.domain.values import Record
from optio.services.money import budgets
from optio.services.money.budgets import Standing

routes = router("/api/budgets", "Budgets")


class Budgets(Record):
    budgets: list[Standing]


@routes.get("")
async def listing(core: Services, caller: Viewer) -> Budgets:
    """This month's limits and spending."""
    return Budgets(budgets=await budgets.listing(core.db, caller))


@routes.put("")
async def set_limit(core: Services, caller: Admin, limit: budgets.Limit) -> Budgets:
    """It applies from the next model call, and counts what was spent this month before it was set."""
    await budgets.set_limit(core.db, caller, limit)
    return await listing(core, caller)

"""Costs."""

from typing import Annotated

from fastapi import Query

from optio.api.requests import Services, Viewer, router
from optio.services.money import costs

routes = router("/api/costs", "Budgets")

Days = Annotated[int, Query(ge=1, le=366)]


@routes.get("")
async def read(core: Services, caller: Viewer, days: Days = 30) -> costs.Costs:
    """The spending of the last days, today included, and the pull requests of the tasks made in them."""
    return await costs.of_last(core.db, caller, days)

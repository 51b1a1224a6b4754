"""The Costs page."""

from decimal import Decimal

from fastapi import Response

from optio.api.costs import Days
from optio.services.money import budgets, costs
from optio.web.pages import Viewing, page_router

routes = page_router()


@routes.get("/costs")
async def costs_page(visit: Viewing, days: Days = 30) -> Response:
    found = await costs.of_last(visit.db, visit.caller, days)
    standings = await budgets.listing(visit.db, visit.caller)
    own = next((each for each in standings if not each.agent_type and not each.definition_id), None)
    top = _round_up(max(day.cost_usd for day in found.by_day))
    return await visit.page("costs.html", costs=found, days=days, budget=own, top=top)


def _round_up(amount: Decimal) -> Decimal:
    """To a number whose half is round too, for the chart's axis."""
    unit = Decimal(10) ** max(amount.adjusted(), -1)
    return next(step * unit for step in (1, 2, 3, 4, 6, 8, 10) if step * unit >= amount)

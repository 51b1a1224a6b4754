"""Apps, their data and their tasks, and the people and agents who use them."""

from fastapi import APIRouter

from optio.api.apps import catalog, data, people, staff, tasks, watch

routes = APIRouter()
for module in (catalog, data, people, staff, tasks, watch):
    routes.include_router(module.routes)

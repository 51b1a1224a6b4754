"""The pages of apps. Their templates are in `templates/apps/`, and their scripts in `static/apps/`."""

from optio.web.apps import access, catalog
from optio.web.pages import page_router

routes = page_router()
for module in (catalog, access):
    routes.include_router(module.routes)

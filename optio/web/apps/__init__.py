"""The pages of apps. Their templates are in `templates/apps/`, and their scripts in `static/apps/`."""

from optio.web.pages import page_router

routes = page_router()

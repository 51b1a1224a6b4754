"""The pages: Jinja2 and plain ES modules, over the same services as the API."""

from fastapi import FastAPI
from fastapi.responses import RedirectResponse


def add_pages(app: FastAPI) -> FastAPI:
    app.add_route("/", lambda _: RedirectResponse("/docs"), include_in_schema=False)
    return app

"""A browser that asks for a page gets the API's refusal as a page."""

from typing import Any
from urllib.parse import urlencode

from fastapi import FastAPI, Request, Response
from fastapi.responses import RedirectResponse

from optio.domain.encoding import from_json
from optio.web.pages import render

_TITLES = {
    400: "That address is not valid",
    403: "You don't have access",
    404: "There is nothing here",
    503: "Optio can't answer right now",
}


def show_errors(app: FastAPI) -> None:
    for kind, answer in list(app.exception_handlers.items()):
        app.add_exception_handler(kind, _as_page(answer))


def _as_page(answer: Any) -> Any:
    async def show(request: Request, error: Exception) -> Response:
        refusal: Response = await answer(request, error)
        if request.scope.get("method") != "GET" or request.url.path.startswith("/api/"):
            return refusal
        if (status := refusal.status_code) == 401 and not request.url.path.startswith("/sign-in"):
            wanted = f"{request.url.path}?{request.url.query}".removesuffix("?")
            return RedirectResponse(f"/sign-in?{urlencode({'next': wanted})}", 303)
        title, message = _TITLES.get(status, "That did not work"), from_json(refusal.body)["error"]
        template = "sign_in.html" if status == 401 else "error.html"
        return render(request, template, status=status, code=status, title=title, message=message, next="/")

    return show

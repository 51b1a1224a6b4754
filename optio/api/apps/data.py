"""Data tables and their rows, directly and through an app."""

from typing import Annotated

from fastapi import Body, Response

from optio.api.coded import Entitled, as_json, router
from optio.api.requests import Services
from optio.domain.encoding import Json
from optio.domain.errors import Invalid, NotFound
from optio.services.apps import catalog, data, importing

routes = router("/api", "Data")

Arguments = Annotated[Json | None, Body()]


def _given(body: Json | None, **more: str) -> Json:
    return {name: value for name, value in (body or {}).items() if name != "companyId"} | more


@routes.get("/access/me")
async def my_access(core: Services, rights: Entitled) -> Response:
    return as_json(await data.perform(core.db, rights, data.MyAccess, {}))


@routes.get("/tables")
async def list_tables(core: Services, rights: Entitled) -> Response:
    return as_json(await data.perform(core.db, rights, data.ListTables, {}))


@routes.post("/tables")
async def create_table(core: Services, rights: Entitled, body: Arguments = None) -> Response:
    """Takes `name`, `displayName` and `fields`."""
    return as_json(await data.perform(core.db, rights, data.CreateTable, _given(body)))


@routes.get("/tables/{table}")
async def describe_table(core: Services, rights: Entitled, table: str) -> Response:
    return as_json(await data.perform(core.db, rights, data.Describe, {"table": table}))


@routes.get("/tables/{table}/rows/{row_id}")
async def get_row(core: Services, rights: Entitled, table: str, row_id: str) -> Response:
    if not (row := await data.perform(core.db, rights, data.Get, {"table": table, "id": row_id})):
        raise NotFound(f"no row in {table} has that id")
    return as_json(row)


@routes.post("/tables/{table}/import")
async def import_rows(
    core: Services, rights: Entitled, table: str, asked: importing.Import
) -> importing.Imported:
    """Load every row of a CSV file, or none. A table that is missing is made."""
    return await importing.load(core.db, rights, table, asked)


def _add_route(path: str, kind: type[data.OnTable]) -> None:
    async def perform(core: Services, rights: Entitled, table: str, body: Arguments = None) -> Response:
        return as_json(await data.perform(core.db, rights, kind, _given(body, table=table)))

    takes = ", ".join(f"`{field.alias}`" for name, field in kind.model_fields.items() if name != "table")
    name = kind.action.replace(" ", "_")
    routes.post(f"/tables/{{table}}/{path}", name=name, description=f"{kind.__doc__} Takes {takes}.")(perform)


_add_route("fields", data.AddField)
_add_route("rows", data.Insert)
for _method in ("query", "count", "update", "delete"):
    _add_route(f"rows/{_method}", data.FOR_APPS[_method])


@routes.post("/apps/{slug}/data/{method}")
async def call_from_app(
    core: Services, rights: Entitled, slug: str, method: str, body: Arguments = None
) -> Response:
    """One of the SDK's `data` calls, as the viewer, on a table that the published app declares."""
    release = await catalog.opened(core.db, rights, slug)
    if not (kind := data.FOR_APPS.get(method)):
        raise NotFound(f"a data method is one of: {', '.join(data.FOR_APPS)}")
    if not isinstance(table := (body or {}).get("table"), str):
        raise Invalid("table must be a table's name")
    release.require_table(table, to_change=kind.changes_data())
    via = {"via": {"app": slug, "version": release.number}}
    return as_json(await data.perform(core.db, rights, kind, _given(body), via))

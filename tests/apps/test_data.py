"""Data tables, through REST and through an app."""

from uuid import uuid4

from tests.apps.support import refused

CHOICES = {"choices": ["a", "b"]}
KINDS = {  # a value that fits, and some that do not
    "text": ("x", 1),
    "long_text": ("x\ny", ["x"]),
    "integer": (2**53, 1.5, "1", True, 2**63),
    "decimal": (0.1, "1"),
    "boolean": (False, 0),
    "date": ("2024-02-29", "2023-02-29", "20240229", "2024-02-29\n"),
    "datetime": ("2024-02-29T10:00:00.000Z", "noon"),
    "json": ({"a": [1, None]},),
    "select": ("a", "c"),
    "multi_select": (["b", "a"], "a", ["c"]),
    "email": ("a@example.com", "a@example.com\n"),
    "url": ("https://example.com", "javascript:alert(1)"),
}


def test_each_kind_keeps_what_fits_and_refuses_the_rest_without_quoting_it(company):
    owner, path = company.owner, "/tables/things/rows"
    fields = [
        {"name": f"a_{kind}", "kind": kind, "options": CHOICES if "select" in kind else {}} for kind in KINDS
    ]
    owner.post("/api/tables", {"name": "things", "fields": fields})
    link = {"name": "xmin", "kind": "relation", "required": True, "options": {"relationTable": "tickets"}}
    described = owner.post("/api/tables/things/fields", {"field": link})
    assert described == owner.get("/api/tables/things")
    assert (described["displayName"], described["fields"][-1]) == ("Things", link)
    good = {f"a_{kind}": values[0] for kind, values in KINDS.items()} | {"xmin": company.row}
    [row] = owner.post(f"/api{path}", {"rows": [good]})
    assert row.keys() - good.keys() == {"id", "created_at", "updated_at", "created_by_kind", "created_by_id"}
    assert owner.get(f"/api{path}/{row['id']}") == row == row | good
    for name, value in (good | {"id": row["id"], "created_at": row["created_at"]}).items():
        for where in ({"op": "eq", "value": value}, {"op": "in", "value": [value]}):
            if (name, where["op"]) != ("a_multi_select", "in"):
                assert owner.post(f"/api{path}/count", {"where": {"field": name} | where}) == {"count": 1}
    member = {"field": "a_multi_select", "op": "contains", "value": "a"}
    assert owner.post(f"/api{path}/count", {"where": member}) == {"count": 1}

    for kind, (_, *unfit) in KINDS.items():
        for value in unfit:
            rows = [good, good | {f"a_{kind}": value}]
            refused(owner, path, {"rows": rows}, f'invalid: field "a_{kind}" must be…')
    refused(owner, path, {"rows": [good | {"xmin": ""}]}, 'invalid: field "xmin" is required')
    refused(owner, path, {"rows": [good | {"id": "x"}]}, 'invalid: table "things" has no field "id"…')
    refused(owner, path, {"rows": [good | {"xmin": str(uuid4())}]}, "invalid: that would leave a relation…")
    refused(owner, "/tables/tickets/rows/delete", {"ids": [company.row]}, "invalid: that would leave…")
    for name in ("order", "pg_x", "kyoube_x", "id", "A", "a\n", "a" * 64):
        refused(owner, "/tables", {"name": name, "fields": []}, "invalid: name…")
    refused(owner, "/tables", {"name": "things", "fields": []}, "conflict: …")
    [changed] = owner.post(f"/api{path}/update", {"ids": [row["id"]], "patch": {"a_text": ""}})["rows"]
    assert changed["updated_at"] > row["updated_at"]
    assert changed == row | {"a_text": None, "updated_at": changed["updated_at"]}
    assert owner.post(f"/api{path}/count") == {"count": 1}


def test_rows_are_filtered_sorted_paged_and_changed_within_limits(company):
    owner, path = company.owner, "/tables/numbers/rows"
    fields = [{"name": "n", "kind": "integer"}, {"name": "word", "kind": "text"}]
    owner.post("/api/tables", {"name": "numbers", "fields": fields})
    rows = [{"n": n, "word": ["100% Été", "a_b", "axb"][n] if n < 3 else None} for n in range(1001)]
    for start in (0, 500, 1000):
        owner.post(f"/api{path}", {"rows": rows[start : start + 500]})

    def found(where=None, **query):
        return [row["n"] for row in owner.post(f"/api{path}/query", {"where": where} | query)["rows"]]

    def test(field, op, value=None):
        return {"field": field, "op": op, "value": value}

    assert found() == list(range(50))
    assert (len(found(limit=5000)), found(limit=0), found(limit=2, offset=499)) == (1000, [0], [499, 500])
    assert found(orderBy=[{"field": "created_at", "direction": "desc"}], limit=3) == [1000, 999, 998]
    assert found(test("word", "contains", "0% éTÉ")) == [0]
    assert found(test("word", "starts_with", "A_")) == [1]
    assert found(test("word", "neq")) == found(test("word", "is_not_null")) == [0, 1, 2]
    assert found(test("word", "eq"), limit=1) == found(test("word", "is_null"), limit=1) == [3]
    assert found({"and": [test("n", "gte", 1), test("n", "lt", 5), test("word", "neq", "axb")]}) == [1, 3, 4]
    assert found({"or": [test("n", "gt", 999), {"not": {"not": test("n", "lte", 0)}}]}) == [0, 1000]
    assert found(test("n", "in", [])) == found(test("word", "eq", "'; DROP TABLE runs; --")) == []
    only_n = owner.post(f"/api{path}/query", {"fields": ["n"], "limit": 1})
    assert only_n == {"rows": [{"n": 0}], "limit": 1, "offset": 0}
    deep = every = test("n", "gte", 0)
    for _ in range(8):
        deep = {"not": deep}
    assert found(deep["not"]) == found({"not": {"or": [every] * 64}}) == []
    for where in (
        deep,
        {"or": [every] * 65},
        {},
        {"and": []},
        test("x", "eq"),
        test("n", "like", 1),
        test("n", "gt"),
    ):
        refused(owner, f"{path}/query", {"where": where}, "invalid: …")

    refused(owner, path, {"rows": rows[:501]}, "limit: …")
    refused(owner, f"{path}/update", {"where": every, "patch": {"n": -1}}, "limit: …")
    refused(owner, f"{path}/delete", {"where": every}, "limit: …")
    for target in ({}, {"ids": [], "where": every}):
        refused(owner, f"{path}/delete", target, "invalid: give exactly one of ids and where")
    refused(owner, f"{path}/x", None, "invalid: id must be a uuid")
    assert owner.post(f"/api{path}/count", {"where": every}) == {"count": 1001}
    assert owner.post(f"/api{path}/delete", {"where": test("n", "gt", 0)}) == {"affected": 1000}
    assert [row["details"] for row in company.audit("delete")] == [{"affected": 1000}]


def test_an_app_reaches_only_what_it_declares_and_as_its_viewer(company):
    person = company.person()
    update = {"table": "tickets", "ids": [company.row], "patch": {"body": "private words"}}
    company.publish({})
    assert (
        person.post("/api/apps/desk/data/get", {"table": "tickets", "id": company.row})["subject"]
        == "Printer"
    )
    assert person.post("/api/apps/desk/data/get", {"table": "tickets", "id": str(uuid4())}) is None
    refused(
        person, "/apps/desk/data/query", {"table": "x"}, 'forbidden: app "desk" does not declare table "x"'
    )
    refused(
        person, "/apps/desk/data/update", update, 'forbidden: app "desk" only has read access to "tickets"'
    )
    company.publish({}, tables=[{"name": "tickets", "access": "readwrite"}])
    assert person.post("/api/apps/desk/data/update", update)["affected"] == 1
    [row] = company.audit("update")
    assert (row["actorKind"], row["actorId"], row["table"]) == ("user", person.id, "tickets")
    assert row["details"] == {"affected": 1, "fields": ["body"], "via": {"app": "desk", "version": 2}}
    assert company.audit("insert")[0]["details"] == {"count": 2, "ids": [company.row, company.other_row]}
    company.group(level="read", memberIds=[person.id])
    refused(
        person,
        "/apps/desk/data/update",
        update,
        "forbidden: update rows requires write access (you have read)",
    )

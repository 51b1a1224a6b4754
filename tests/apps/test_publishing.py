"""Drafts, publishing and rollback, and which agent a template reaches."""

from tests.apps.support import CHAT, DRAFT_REPLY, SOURCE, manifest, refused

UNCONFIRMED = (
    "invalid: this version adds or changes task templates; review which agent each one reaches and what it "
    "is told, then publish with tasksConfirmed: true"
)
NEEDS_A_PERSON = (
    "forbidden: this version adds or changes task templates, which need a person to publish; save the draft "
    "and ask a company admin to publish it from the Apps page"
)
PUBLISH, CONFIRMED = "/apps/desk/publish", {"tasksConfirmed": True}


def test_drafts_stay_unseen_until_published_and_archiving_frees_the_slug(company):
    owner, operator, reader = company.owner, company.person(), company.person()
    company.agent()
    company.group(level="read", memberIds=[reader.id])
    draft = {"manifest": manifest(), "source": SOURCE}
    refused(reader, "/apps", draft, "forbidden: create an app requires write access (you have read)")
    refused(operator, "/apps", draft | {"source": "plain"}, "invalid: the source…")
    refused(operator, "/apps", draft | {"source": "<BODY>" + "é" * 2**20}, "limit: …")
    refused(operator, "/apps", draft | {"notes": "x" * 2001}, "invalid: notes…")
    made = operator.post("/api/apps", draft, 200)
    assert (made["app"]["status"], made["version"]["createdById"]) == ("draft", operator.id)
    defaults = {"table": None, "fields": [], "inputs": {}, "writes": []}
    assert made["version"]["manifest"]["tasks"]["chat"] == CHAT | defaults
    refused(operator, "/apps", draft, "conflict: …")
    refused(operator, "/apps/desk", draft | {"manifest": manifest(slug="other")}, "invalid: …")
    refused(operator, PUBLISH, CONFIRMED, "forbidden: publish an app requires schema access (you have write)")
    assert reader.get("/api/apps") == []
    refused(reader, "/apps/desk", None, "not_found: …")
    refused(owner, "/apps/desk/runtime", None, 'not_found: app "desk" is not published')

    owner.post(f"/api{PUBLISH}", CONFIRMED)
    assert company.save(name="Renamed")["version"] == 2
    assert [app["name"] for app in reader.get("/api/apps")] == ["Desk"]
    assert [who.get("/api/apps/desk")["version"]["version"] for who in (reader, operator)] == [1, 2]
    refused(reader, "/apps/desk?version=2", None, "not_found: …")
    assert reader.get("/api/apps/desk/runtime") == {
        "source": SOURCE,
        "context": {
            "companyId": made["app"]["companyId"],
            "viewer": {"id": reader.id, "name": "", "level": "read"},
            "app": {"slug": "desk", "name": "Desk", "version": 1},
            "tables": ["tickets"],
            "decisions": {"available": False, "sets": []},
            "connections": [],
            "tasks": {
                "available": True,
                "templates": [
                    {"key": "draft_reply"} | {key: DRAFT_REPLY[key] for key in ("table", "inputs", "writes")},
                    {"key": "chat", "table": None, "inputs": {}, "writes": []},
                ],
            },
        },
    }
    assert owner.post(f"/api{PUBLISH}")["name"] == "Renamed"
    about = {"app": "desk", "appId": made["app"]["id"], "tasks": ["draft_reply", "chat"]}
    assert [row["details"] for row in company.audit("app_publish")] == [
        about | {"version": 2, "tasksConfirmed": False},
        about | {"version": 1, "tasksConfirmed": True},
    ]

    group = company.group(appIds=[made["app"]["id"]], memberIds=[reader.id])
    assert [len(who.get("/api/apps")) for who in (owner, reader, operator)] == [1, 1, 0]
    for path in ("/apps/desk", "/apps/desk/runtime"):
        refused(operator, path, None, "forbidden: You don't have access to this app. Ask a company admin.")
    operator.get("/api/tables/tickets")
    owner.delete(f"/api/groups/{group}")
    operator.get("/api/apps/desk/runtime")
    assert owner.post("/api/apps/desk/archive")["status"] == "archived"
    refused(owner, PUBLISH, CONFIRMED, "not_found: …")
    assert company.save()["app"]["id"] != made["app"]["id"]
    assert [len(company.audit(f"app_{verb}")) for verb in ("create", "update", "archive")] == [2, 1, 1]


def test_publishing_checks_in_order_and_templates_need_a_person(company):
    owner, builder = company.owner, company.agent(name="Builder", level="schema")
    later = {"t": CHAT | {"table": "later", "fields": ["a", "b"]}}
    company.save(later, tables=[{"name": "later"}])
    refused(builder, PUBLISH, {"version": 2}, 'not_found: app "desk" has no such version')
    refused(builder, PUBLISH, {}, 'not_found: table "later" does not exist')
    owner.post("/api/tables", {"name": "later", "fields": []})
    refused(builder, PUBLISH, CONFIRMED, NEEDS_A_PERSON)
    for flag in (None, "true", 1):
        refused(owner, PUBLISH, {"tasksConfirmed": flag}, UNCONFIRMED)
    lacking = 'invalid: task template "t" names field(s) a, b that table "later" does not have'
    refused(owner, PUBLISH, CONFIRMED, lacking)
    refused(
        owner,
        "/apps/desk",
        {"manifest": manifest(later, tables=[{"name": "later"}]), "source": SOURCE},
        lacking,
    )
    company.save({"chat": CHAT})
    refused(owner, PUBLISH, CONFIRMED, 'invalid: task template "chat": agent "Bot" was not found')
    twins = [company.agent(name=name, status="paused", level="none") for name in ("BOT", "bot")]
    refused(owner, PUBLISH, CONFIRMED, 'invalid: task template "chat": agent "Bot" is ambiguous…')
    assert owner.get("/api/apps/desk")["app"]["currentVersion"] is None
    company.change(twins[0], status="pending_approval")
    assert owner.post(f"/api{PUBLISH}", CONFIRMED)["currentVersion"] == 2

    company.save({"chat": dict(reversed(CHAT.items())) | {"fields": []}}, name="Other")
    assert builder.post(f"/api{PUBLISH}")["currentVersion"] == 3
    company.save({})
    refused(builder, PUBLISH, CONFIRMED, NEEDS_A_PERSON)
    owner.post(f"/api{PUBLISH}")
    assert owner.get("/api/admin/app-tasks") == []
    refused(builder, "/apps/desk/rollback", {"version": 2} | CONFIRMED, NEEDS_A_PERSON)
    refused(owner, "/apps/desk/rollback", {"version": 2}, UNCONFIRMED)
    assert owner.post("/api/apps/desk/rollback", {"version": 2} | CONFIRMED)["name"] == "Desk"
    assert company.audit("app_rollback")[0]["details"]["version"] == 2


def test_a_template_keeps_its_agent_by_id_until_a_person_confirms_another(company):
    owner, first, tasks = company.owner, company.agent(level="read"), {"draft_reply": DRAFT_REPLY}
    company.agent(name="bot")

    def previewed(**query):
        preview = owner.get("/api/apps/desk/publish-preview", **query)["tasks"]
        [entry] = preview["list"]
        assert preview["changed"] == (entry["added"] or entry["changed"])
        return [entry[key] for key in ("agent", "agentFound", "agentCanWrite", "added", "changed")]

    def in_use():
        [template] = owner.get("/api/admin/app-tasks")[0]["templates"]
        return template["agentId"], template["status"]

    company.save(tasks)
    assert previewed() == ["Bot", True, False, True, False]
    assert owner.get("/api/apps/desk/publish-preview")["tasks"]["list"][0].items() >= DRAFT_REPLY.items()
    owner.post(f"/api{PUBLISH}", CONFIRMED)
    assert in_use() == (first.id, "agent_cannot_write")
    company.change(first, name="Renamed", level="write")
    second = company.agent()
    company.save(tasks)
    assert previewed() == ["Renamed", True, True, False, False]
    owner.post(f"/api{PUBLISH}")
    assert in_use() == (first.id, "ready")

    company.publish({"draft_reply": DRAFT_REPLY | {"title": "New"}})
    assert in_use() == (second.id, "ready")
    assert previewed(version=1) == ["Renamed", True, True, False, True]
    owner.post("/api/apps/desk/rollback", {"version": 1} | CONFIRMED)
    company.change(first, status="pending_approval")
    assert (in_use(), previewed(version=1)) == (
        (first.id, "agent_missing"),
        ["Bot", False, None, False, False],
    )
    refused(
        owner,
        PUBLISH,
        {"version": 1},
        'invalid: task template "draft_reply": agent "Bot" is pending approval',
    )
    owner.delete(f"/api/agents/{first.id}")
    refused(owner, PUBLISH, {"version": 1}, UNCONFIRMED)
    owner.post(f"/api{PUBLISH}", {"version": 1} | CONFIRMED)
    assert in_use() == (second.id, "ready")


def test_each_step_in_an_apps_life_is_audited_and_managers_see_its_templates(company):
    owner, none_yet = company.owner, "No apps hand work to agents yet."
    company.agent()
    app = {"app": "desk", "appId": company.save()["app"]["id"]}
    assert none_yet in owner.http.get("/settings/data-access").text
    company.publish()
    page = owner.http.get("/settings/data-access").text
    assert "Apps that hand work to agents" in page
    assert none_yet not in page
    owner.post("/api/apps/desk/archive")
    for operation, details in [
        ("app_create", app | {"version": 1}),
        ("app_update", app | {"version": 2}),
        ("app_archive", app),
    ]:
        assert [row["details"] for row in company.audit(operation)] == [details]

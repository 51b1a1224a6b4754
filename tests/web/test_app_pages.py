"""The support desk, an app task's page, publishing, and the managers' pages, in Chromium."""

import json

from playwright.sync_api import expect

from optio.server.demo import desk
from tests.apps.support import CHAT, DRAFT_REPLY, Company
from tests.web.browsing import PHONE

MARKUP = "<img src=x onerror=alert(1)>"


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def save(page, name="Save"):
    press(page.locator("dialog[open]"), name)
    expect(page.locator("#asked")).to_be_hidden()


def call(name, **arguments):
    return f"CALL: {name} {json.dumps(arguments)}"


def set_up_desk(owner, **agent):
    """Returns the newest ticket's id, the agent's, and a member who may use only apps."""
    owner.post("/api/tables/tickets/import", {"csv": desk.read("tickets.csv")})
    agent_id = owner.post("/api/agents", {"name": "Support Bot", "level": "write"} | agent)["agent"]["id"]
    owner.post(
        "/api/apps", {"manifest": json.loads(desk.read("manifest.json")), "source": desk.read("index.html")}
    )
    owner.post("/api/apps/support-desk/publish", {"tasksConfirmed": True})
    [newest] = owner.post(
        "/api/tables/tickets/rows/query", {"where": {"field": "number", "op": "eq", "value": 1048}}
    )["rows"]
    clerk = owner.new_member("member")
    owner.patch(f"/api/members/{owner.get('/api/members')['members'][-1]['id']}", {"appsOnly": True})
    return newest["id"], agent_id, clerk


def test_a_press_of_the_button_has_claude_code_write_the_row_and_the_reply_appears_as_text(visit, optio):
    row, agent_id, clerk = set_up_desk(optio, agentType="claude-code")
    script = [
        call("data_update", table="tickets", ids=[row], patch={"reply_draft": f"Dear {MARKUP}"}),
        call("task_set_status", status="done", comment=f"Drafted {MARKUP}"),
    ]
    optio.patch(f"/api/agents/{agent_id}", {"instructions": "\n".join(script)})
    page = visit(clerk)
    expect(page.get_by_role("navigation", name="Main").get_by_role("link")).to_have_text(["Apps"])
    page.get_by_role("link", name="Support desk", exact=True).click()
    app = page.frame_locator("iframe")
    press(app, "Draft reply")
    expect(app.locator("#result")).to_have_text(f"Drafted {MARKUP}", timeout=60_000)
    expect(app.get_by_label("Reply")).to_have_value(f"Dear {MARKUP}")
    expect(app.locator("img")).to_have_count(0)

    app.get_by_label("Reply").fill("Dear Maya")
    press(app, "Mark replied")
    expect(app.get_by_role("heading")).to_have_text("Charged twice for March")
    ticket = optio.get(f"/api/tables/tickets/rows/{row}")
    assert (ticket["status"], ticket["reply_draft"]) == ("replied", "Dear Maya")
    for path in (
        "groups",
        "groups/new",
        "agents",
        "agents/new",
        "data-access",
        f"members/{agent_id}",
        "audit",
    ):
        assert clerk.http.get(f"/settings/{path}").status_code == 403
    assert optio.new_member("viewer").http.get("/apps/support-desk").status_code == 403


def test_a_person_answers_the_agents_question_and_marks_its_work_done(visit, axe, optio):
    in_review = desk.command().replace('status="done"', 'status="in_review"')
    *_, clerk = set_up_desk(optio, agentType="command", command=in_review)
    page = visit(clerk, "/apps/support-desk", viewport=PHONE)
    app = page.frame_locator("iframe")
    app.get_by_text("Charged twice").click()
    press(app, "Draft reply")
    press(app, "Answer it")
    said = page.locator(".thread .text")
    expect(said).to_contain_text(["asks for a refund"])
    expect(page.get_by_role("button", name="Mark done")).to_have_count(0)
    page.get_by_label("Reply to the agent").fill(f"Refunded {MARKUP}")
    press(page, "Reply")
    expect(said).to_contain_text(["I am a script", f"Refunded {MARKUP}", "asks for a refund"])
    axe(page)
    press(page, "Mark done")
    expect(page.locator("#standing .badge")).to_have_text("Completed")
    expect(page.get_by_label("Reply to the agent")).to_have_count(0)
    drafted = {"where": {"field": "reply_draft", "op": "contains", "value": f"Refunded {MARKUP}"}}
    assert optio.post("/api/tables/tickets/rows/count", drafted) == {"count": 1}


def test_publishing_shows_the_templates_and_sends_the_version_that_it_showed(visit, axe, optio):
    company = Company(optio)
    company.agent(level="read")
    company.publish({"chat": CHAT}, name=MARKUP)
    company.save(
        {"chat": CHAT | {"instructions": f"{MARKUP}\U000e0041"}, "draft_reply": DRAFT_REPLY}, name=MARKUP
    )
    page = visit(optio, "/apps")
    press(page, f"Publish v2 of {MARKUP}")
    dialog = page.locator("dialog[open]")
    chat, draft_reply = (dialog.locator(".template", has_text=key) for key in ("chat", "draft_reply"))
    expect(chat).to_contain_text("changed in this version")
    expect(chat.locator(".told")).to_have_text(f"{MARKUP}<U+E0041>")
    for text in (
        "new in this version",
        "Answer {{row.subject}}",
        "subject body reply_draft of one row in tickets",
        "one of: friendly, formal",
        "Bot can't write Data yet. Ask an admin to give it write access, or its tasks will be refused.",
    ):
        expect(draft_reply).to_contain_text(text)
    expect(dialog.get_by_role("button", name="Publish")).to_be_disabled()
    company.save({"chat": CHAT | {"instructions": "Unseen"}})
    dialog.get_by_label("These agents may be sent this work by anyone who can open the app").check()
    axe(page)
    save(page, "Publish")
    assert optio.get("/api/apps")[0]["currentVersion"] == 2

    page.get_by_role("link", name="Versions").click()
    press(page, f"Roll back to v1 of {MARKUP}")
    dialog.get_by_role("checkbox").check()
    save(page, "Roll back")
    expect(page.locator(".row", has_text="Published")).to_contain_text("Version 1")
    assert len(company.audit("app_rollback")) == 1
    assert "Archive" not in company.person().http.get("/apps/desk/versions").raise_for_status().text
    press(page, "Archive")
    page.locator("#confirm .primary").click()
    expect(page.get_by_text("No apps yet")).to_be_visible()


def test_a_manager_edits_agents_groups_and_people_and_reads_the_audit(visit, axe, optio):
    company = Company(optio)
    clerk = company.person()
    assert "No apps hand work to agents yet." in optio.http.get("/settings/data-access").text
    page = visit(optio, "/settings/agents")
    dialog = page.locator("dialog[open]")
    press(page, "Add an agent")
    dialog.get_by_label("Name", exact=True).fill("Bot")
    dialog.get_by_label("Agent type").first.select_option("command")
    dialog.locator("[name=command]").fill("true")
    save(page, "Add")
    assert page.locator("#reveal input").input_value().startswith("optio_")
    press(page, "Done")
    press(page, "Edit Bot")
    dialog.get_by_label("Budget").fill("2.5")
    save(page)
    press(page, "Pause")
    expect(page.locator("#agents")).to_contain_text("Paused")
    [agent] = optio.get("/api/agents")["agents"]
    assert (agent["command"], float(agent["budgetUsd"]), agent["level"]) == ("true", 2.5, None)
    app = company.publish()

    page.goto("/settings/groups")
    press(page, "New group")
    dialog.get_by_label("Name").fill(MARKUP)
    dialog.get_by_label("Data level").select_option("read")
    for name in ("operator", "Bot", "Desk"):
        dialog.get_by_label(name).check()
    save(page, "Create")
    press(page, f"Edit {MARKUP}")
    dialog.get_by_label("Bot").uncheck()
    save(page)
    [group] = optio.get("/api/groups")["groups"]
    assert (group["memberIds"], group["agentIds"], group["appIds"]) == ([clerk.id], [], [app["id"]])

    page.goto("/settings/data-access")
    expect(page.locator("#in-use .verdict")).to_have_text(["Bot can't write Data yet", "ready"])
    page.get_by_label("Default level").select_option("write")
    expect(page.locator("#in-use .verdict")).to_have_text(["ready", "ready"])
    expect(page.locator("#people .row").last).to_contain_text("Data: read")
    axe(page)
    press(page, "Edit operator")
    dialog.get_by_label("Status").select_option("suspended")
    dialog.get_by_label("Protected agents").select_option("some")
    dialog.get_by_label("Bot").check()
    save(page)
    member = optio.get("/api/members")["members"][-1]
    assert (member["status"], member["assign"]) == ("suspended", [agent["id"]])
    optio.delete(f"/api/agents/{agent['id']}")
    assert "agent not found" in optio.http.get("/settings/data-access").text

    page.goto("/settings/audit")
    page.get_by_role("link", name="app_publish").click()
    expect(page.locator(".entry")).to_contain_text(["tasks draft_reply, chat"])
    expect(page.locator(".entry")).to_have_count(1)

"""Each flow of the pages, in Chromium. They are in one file so that they share one browser."""

import json
import re

import httpx
import pytest
from playwright.sync_api import expect
from websockets import ConnectionClosed
from websockets.sync.client import connect

from tests.apps.support import Company, watching
from tests.support.server import ANTHROPIC_KEY, Client
from tests.support.waiting import until
from tests.web import history
from tests.web.browsing import PHONE

MARKUP = "<img src=x onerror=alert(1)>"


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def confirm(page):
    page.locator("#confirm .primary").click()


def row(page, text):
    return page.locator(".row", has_text=text)


def dialog(page):
    return page.locator("dialog[open]")


def shown_numbers(page):
    return page.locator("#log [data-seq]").evaluate_all("(all) => all.map((each) => +each.dataset.seq)")


def test_signing_in_returns_to_the_page_and_signing_out_ends_the_session(visit, axe, optio):
    member = optio.new_member("member")
    page = visit(Client(optio.url, None), "/costs?days=7")
    visit.expect_error("status of 401")
    page.get_by_label("Token").fill("wrong")
    press(page, "Sign in")
    expect(page.get_by_role("alert")).to_contain_text("unknown, expired or revoked")
    axe(page)
    page.get_by_label("Token").fill(f" {member.token} ")
    press(page, "Sign in")
    expect(page).to_have_url("/costs?days=7")

    [cookie] = page.context.cookies()
    assert cookie["httpOnly"]
    assert member.token not in cookie["value"]
    press(page, "Sign out")
    expect(page).to_have_url("/sign-in")
    Client(optio.url, cookie["value"]).get("/api/tasks", status=401)
    member.get("/api/tasks")


def test_the_link_signs_in_and_the_cookie_serves_no_other_site(optio):
    browser = httpx.Client(base_url=optio.url, trust_env=False)
    token, other = optio.new_member("member").token, "http://127.0.0.1:1"
    assert browser.get("/sign-in", params={"token": "wrong"}).status_code == 401
    browser.get("/sign-in", params={"token": token}, headers={"Sec-Fetch-Site": "cross-site"})
    assert not browser.cookies
    for wanted in ("//other.invalid", "/\\other.invalid", "/\t/other.invalid", "https://other.invalid"):
        assert browser.get("/sign-in", params={"token": token, "next": wanted}).headers["location"] == "/"
    policy = browser.get("/tasks").headers["content-security-policy"]
    assert "default-src 'none'; script-src 'self';" in policy
    assert "frame-ancestors 'none'" in policy

    for path in ("/api/tasks/bulk/cancel-active", "/sign-out"):
        for origin in (other, "null"):
            assert browser.post(path, headers={"Origin": origin}).status_code == 403
    cookie = {"Cookie": f"optio_session={browser.cookies['optio_session']}"}
    address = f"ws{optio.url.removeprefix('http')}/ws/events"
    with (
        connect(address, origin=other, additional_headers=cookie, proxy=None) as socket,
        pytest.raises(ConnectionClosed, match="4403"),
    ):
        socket.recv(10)
    assert browser.get("/api/tasks").status_code == 200


def test_signing_out_or_revoking_its_token_ends_a_session_and_all_that_it_holds_open(optio):
    company = Company(optio)
    company.agent()
    company.publish()
    member, task = company.person(), company.start()
    company.once(task, "working")
    issued = member.post("/api/auth/api-keys", {"name": "laptop"})

    def signed_in(token):
        return Client(
            optio.url,
            httpx.post(f"{optio.url}/sign-in", json={"token": token}, trust_env=False).cookies[
                "optio_session"
            ],
        )

    def sign_out(session):
        Client(optio.url, None).post("/sign-out", headers={"Cookie": f"optio_session={session.token}"})

    def revoke(_):
        member.delete(f"/api/auth/api-keys/{issued['tokenId']}")

    for end in (sign_out, revoke):
        session, bystander = signed_in(issued["token"]), signed_in(member.token)
        with session.socket(f"/ws/logs/{task['id']}") as socket, watching(session, task["id"]) as events:
            assert socket.recv(10)
            assert next(events)["status"] == "working"
            end(session)
            assert list(events) == []
            with pytest.raises(ConnectionClosed, match="4401"):
                list(iter(lambda: socket.recv(10), None))
        session.get("/api/tasks", status=401)
        bystander.get("/api/tasks")


def test_a_first_visit_leads_to_a_merged_pull_request(visit, axe, optio, github):
    repo = github.create_repo()
    optio.delete("/api/secrets/ANTHROPIC_API_KEY")
    page = visit(optio)
    axe(page)
    page.get_by_label("API key").fill(ANTHROPIC_KEY)
    press(page, "Save the key")
    expect(page.locator(".steps .done")).to_have_count(1)
    page.get_by_label("Repo URL").fill(repo.url)
    page.get_by_label("Access token").fill(github.token)
    press(page, "Connect")
    expect(page.locator(".steps .done")).to_have_count(2)
    page.get_by_role("link", name="Write the first task").click()
    prompt = f"Greet\nRUN: echo '{MARKUP}' | tee 'a greeting.txt'\nSAY: Wrote `it`: {MARKUP}"
    page.get_by_label("What should the agent do?").fill(prompt)
    press(page, "Start the task")

    expect(page.locator("#standing .badge")).to_have_text("PR open", timeout=90_000)
    expect(page.locator(".prose")).to_have_text(f"Wrote it: {MARKUP}")
    expect(page.locator(".tool .output")).to_be_hidden()
    page.locator(".tool summary").click()
    expect(page.locator(".tool .output")).to_have_text(MARKUP)
    expect(page.locator("#about-facts")).to_contain_text("of $25.00")
    axe(page)
    repo.set_check(repo.pulls()[0].head_sha, "unit tests", "success")
    task_id = page.url.rpartition("/")[2]
    until(lambda: optio.task(task_id)["prChecksStatus"] == "passing")
    page.emulate_media(color_scheme="dark")
    page.reload()
    expect(page.locator("#checks")).to_contain_text("unit tests")
    page.get_by_role("tab", name="Changes").click()
    expect(page.locator(".file summary")).to_contain_text("a greeting.txt")
    expect(page.locator(".lines .added span")).to_have_text(MARKUP)
    axe(page)
    press(page, "Merge")
    confirm(page)
    expect(page.locator("#standing .badge")).to_have_text("Completed")


def test_a_working_agents_changes_are_shown_as_it_makes_them(visit, optio, github):
    repo, secret = optio.add_repo(github, {"old.txt": "old\n", ".gitignore": "*.log\n"}), "hush-0123456789"
    optio.set_secret("HUSH", secret)
    work = """
        echo first > committed.txt; git add .; git commit -qm First
        rm old.txt; echo "key=$HUSH" > 'né w.txt'; echo ignored > build.log; echo ready
        until [ -s "$HOME/working.patch" ]; do sleep 0.05; done
        echo "status: $(git status --porcelain | cut -c1-2 | xargs)"
        seq -f '%0999g' 600 > zeros.txt; echo longer; sleep 600
    """
    optio.patch(f"/api/repos/{repo.id}", {"secrets": ["HUSH"]})
    task = optio.submit(repo, work)
    optio.wait_for_log(task, "ready")
    page = visit(optio, f"/tasks/{task}#show-changes")
    expect(page.locator(".file summary .clip")).to_have_text(["committed.txt", "né w.txt", "old.txt"])
    expect(page.locator(".lines .added span")).to_have_text(["first", re.compile("^key=(?!hush)")])
    assert optio.wait_for_log(task, "status: ") == "status: D ??"
    optio.wait_for_log(task, "longer")
    diff = optio.get(f"/api/tasks/{task}/diff")
    assert (diff["isLive"], diff["isCut"], diff["patch"][-1]) == (True, True, "\n")
    assert secret not in diff["patch"]
    assert 490_000 < len(diff["patch"]) <= 500_001
    optio.post(f"/api/tasks/{task}/cancel")
    expect(page.get_by_text("No changes yet")).to_be_visible()


def test_a_run_is_followed_through_a_dropped_connection_and_steered(visit, axe, optio):
    run = optio.run(optio.define("for n in $(seq 2000); do echo step $n; sleep 0.05; done"))
    page, sockets = visit(optio, "/sign-in"), []

    def connect_unless_dropped(socket):
        """The second socket hears nothing, so the lines of that time can come only from the third."""
        sockets.append(socket)
        if len(sockets) != 2:
            socket.connect_to_server()

    page.route_web_socket(re.compile("/ws/logs/"), connect_unless_dropped)
    page.goto(f"/tasks/{run}")
    expect(page.locator('[data-seq="3"]')).to_be_visible()
    page.get_by_label("Message the agent").fill("Half typed")
    until(lambda: page.evaluate("1") and sockets)
    sockets[0].close()
    until(lambda: page.evaluate("1") and len(sockets) == 2)
    missed = len(optio.logs(run)) + 3
    optio.wait_for_log(run, f"step {missed}")
    sockets[1].close()
    expect(page.locator(f'[data-seq="{missed + 1}"]')).to_be_attached()
    numbers = shown_numbers(page)
    assert numbers == list(range(numbers[0], numbers[-1] + 1))
    assert missed in numbers

    page.request.post("/sign-in", data={"token": optio.token}, headers=optio.headers)  # as in another tab
    until(lambda: page.evaluate("1") and len(sockets) == 4)
    press(page, "Cancel task")
    confirm(page)
    expect(page.locator("#standing .badge")).to_have_text("Cancelled")
    expect(page.get_by_label("Message the agent")).to_have_value("Half typed")
    press(page, "Send and resume")
    expect(page.locator("#standing .badge")).to_have_text("Running")
    expect(page.locator("#log .said")).to_contain_text("Half typed")
    page.get_by_label("Add a comment").fill(MARKUP)
    page.keyboard.press("Enter")
    expect(page.locator("#timeline")).to_contain_text(MARKUP)


def test_a_long_log_opens_at_its_end_and_is_scrolled_and_searched(visit, server, optio):
    history.add_tasks(server, optio, 1, definition=(job := optio.define("true")))
    run = optio.get(f"/api/tasks/{job}/runs")["runs"][0]["id"]
    history.add_log(server, run, 5000)
    page = visit(optio, f"/jobs/{job}/runs/{run}")
    expect(page.locator('[data-seq="5000"]')).to_be_in_viewport()
    for _ in range(5):
        first = shown_numbers(page)[0]
        page.locator("#conversation").evaluate("(pane) => pane.scrollTo(0, 0)")
        expect(page.locator(f'[data-seq="{first - 1}"]')).to_be_attached()
        expect(page.locator(f'[data-seq="{first}"]')).to_be_in_viewport()
    numbers = shown_numbers(page)
    assert numbers == list(range(numbers[0], numbers[0] + 800))

    page.keyboard.press("/")
    page.keyboard.type("LINE 123")
    expect(page.locator("#matches output")).to_have_text("11 of 11")
    expect(page.locator(".match")).to_contain_text("line 1239 ")
    press(page, "Later match")
    expect(page.locator('.match[data-seq="123"]')).to_be_in_viewport()
    press(page, "Top")
    expect(page.locator("#prompt")).to_be_in_viewport()
    press(page, "Follow")
    expect(page.locator('[data-seq="5000"]')).to_be_in_viewport()


def test_a_flood_of_lines_is_followed_to_its_end(visit, optio):
    job = optio.define("sleep 1; seq 30000")
    page = visit(optio, f"/tasks/{optio.run(job)}")
    expect(page.locator('[data-seq="30000"]')).to_be_in_viewport(timeout=60_000)
    numbers = shown_numbers(page)
    assert numbers == list(range(numbers[0], 30001))


def test_a_log_catches_up_after_a_read_has_failed(visit, server, optio):
    run = optio.wait_for(optio.run(optio.define("sleep 600")), "running")["id"]
    page = visit(optio, f"/tasks/{run}")
    expect(page.locator("#prompt")).to_be_visible()
    visit.expect_error("ERR_FAILED")
    page.route("**/logs?limit=200*", lambda route: route.abort())
    history.add_log(server, run, 3000)
    optio.post(f"/api/tasks/{run}/cancel")
    expect(page.locator("#log-end")).to_have_attribute("hidden", "")
    page.unroute_all()
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    expect(page.locator('[data-seq="3000"]')).to_be_in_viewport()


def test_the_list_is_live_filtered_in_its_address_and_acts_on_a_selection(visit, axe, server, optio, github):
    repo = optio.add_repo(github)
    history.add_tasks(server, optio, 60, repos=[repo.url])
    page = visit(optio, "/tasks")
    idle = optio.submit(repo, "true", title=f"Idle {MARKUP}")
    busy = optio.submit(repo, "sleep 600", title="Busy")
    expect(row(page, "Busy")).to_contain_text("Running")
    expect(page.locator(".row").first).to_contain_text(
        re.compile(f"Idle {re.escape(MARKUP)}.*No change made", re.DOTALL)
    )
    axe(page)

    for key in "jxjxjx":
        page.keyboard.press(key)
    expect(page.locator("#bulk output")).to_have_text("3 selected")
    press(page.locator("#bulk"), "Cancel tasks")
    visit.expect_error("status of 409")
    confirm(page)
    expect(page.locator("#toasts")).to_contain_text("Cancelled 2 of 3. A task that is completed")
    assert [optio.task(task)["state"] for task in (idle, busy)] == ["cancelled"] * 2

    page.get_by_role("link", name="Older").click()
    expect(page.locator(".row")).to_have_count(12)
    page.get_by_label("State").select_option("cancelled")
    page.get_by_label("Search tasks").fill("busy")
    expect(page).to_have_url("/tasks?q=busy&state=cancelled")
    expect(page.locator(".row .subject")).to_have_text(["Busy"])
    page.reload()
    expect(page.locator(".row .subject")).to_have_text(["Busy"])
    page.get_by_label("Search tasks").fill("nowhere")
    expect(page.get_by_text("No task matches")).to_be_visible()


def test_an_issue_is_assigned_and_its_pull_request_merged(visit, axe, optio, github):
    repo = optio.add_repo(github, defaultAgentType="command", command="echo a > a.txt")
    repo.open_issue(MARKUP)
    unreadable, token = optio.add_repo(github), github.new_token()
    github.revoke(token)
    optio.set_secret("GITHUB_TOKEN", token, scope=unreadable.url)
    page = visit(optio, "/tasks?tab=issues")
    expect(page.locator(".notice")).to_contain_text(f"{unreadable.full_name} could not be read")
    press(row(page, MARKUP), "Assign to Optio")
    expect(row(page, MARKUP).locator(".meta a")).to_be_visible()
    axe(page)
    [task] = optio.get("/api/tasks")["tasks"]
    repo.set_check(repo.head(optio.wait_for(task["id"], "pr_opened")["branch"]), "tests", "success")

    page.get_by_role("link", name="Pull Requests").click()
    expect(page.locator(".row")).to_contain_text("Checks passing")
    axe(page)
    press(page, "Merge")
    confirm(page)
    expect(page.locator(".row")).to_have_count(0)
    assert repo.read("a.txt") == "a\n"


def test_a_standalone_task_is_scheduled_and_run_with_a_form(visit, axe, optio):
    page = visit(optio, "/tasks/new", timezone_id="Europe/Berlin")
    rules = {
        "who": {"type": "string"},
        "times": {"type": "integer", "default": 2},
        "loud": {"type": "boolean"},
    }
    page.get_by_label("What should the agent do?").fill("Greet {{who}} {{times}} times{{#if loud}}!{{/if}}")
    page.get_by_label("Title").fill("Greeter")
    page.get_by_role("combobox", name="Agent").select_option("command")
    page.get_by_label("Shell line").fill("cat")
    page.get_by_text("More options").click()
    page.get_by_label("Parameters").fill(json.dumps({"properties": rules}))
    expect(page.locator("#preview")).to_have_text("Greet {{who}} 2 times")
    page.get_by_label("On a schedule").check()
    visit.expect_error("status of 400")
    page.get_by_label("Cron expression").fill("0 25 * * *")
    press(page, "Save the task")
    expect(page.locator(".send .problem")).to_contain_text("hour field")
    page.get_by_label("Cron expression").fill("30 7 1 1 *")
    expect(page.locator("#firings b")).to_contain_text("At 07:30")
    expect(page.locator("#firings li")).to_have_text([re.compile("January 1, .* 7:30")] * 5)
    axe(page)
    press(page, "Save the task")

    expect(page.locator("#definition-about .card")).to_contain_text("Europe/Berlin")
    press(page, "Add a trigger")
    dialog(page).get_by_label("Kind").select_option("webhook")
    dialog(page).get_by_label("Path").fill(f"hook-{page.url[-12:]}")
    press(dialog(page), "Add")
    expect(page.locator("#reveal").get_by_label("Secret")).not_to_be_empty()
    press(page, "Done")
    expect(page.locator("#definition-about .card")).to_have_count(2)
    press(page, "Edit")
    dialog(page).get_by_label("Name").fill("Welcomer")
    press(dialog(page), "Save")
    expect(page.locator("h1")).to_have_text("Welcomer")
    axe(page)

    page.goto("/jobs")
    press(page, "Run now")
    dialog(page).get_by_label("Who").fill("you")
    dialog(page).get_by_label("Loud").check()
    axe(page)
    press(dialog(page), "Run")
    expect(page.locator("#log")).to_contain_text("Greet you 2 times!")


def test_a_scheduled_repo_task_is_paused_resumed_and_run(visit, axe, optio, github):
    optio.add_repo(github, defaultAgentType="command", command="cat")
    page = visit(optio, "/tasks/scheduled")
    page.get_by_role("link", name="Schedule a task").click()
    page.get_by_label("What should the agent do?").fill("Tidy up")
    press(page, "Save the task")
    expect(page.locator("h1")).to_have_text("Tidy up")
    page.goto("/tasks/scheduled")
    expect(page.locator(".row")).to_contain_text("At 09:00 on Monday through Friday")
    press(page, "Pause")
    expect(page.locator(".row .badge")).to_have_text("Paused")
    axe(page)
    press(page, "Resume")
    press(page, "Run now")
    expect(page.locator("#standing .notice")).to_contain_text("No change made")
    press(page, "Retry")
    expect(page.locator("#about-facts")).to_contain_text("Attempt")


def test_costs_add_up_and_a_budget_is_set(visit, axe, server, optio):
    history.add_tasks(server, optio, 18, repos=["https://git.invalid/a/b", "https://git.invalid/a/c"], days=5)
    history.add_tasks(server, optio, 3, definition=optio.define("true", name="Report"), days=5)
    runs = optio.get("/api/tasks", type="run")["tasks"]
    total, on_repos = (sum(float(run["costUsd"]) for run in runs if run[has]) for has in ("id", "repoUrl"))
    costs = optio.get("/api/costs", days=7)
    for facet in ("byDay", "byRepo", "byAgent", "byDefinition"):
        assert sum(float(part["costUsd"]) for part in costs[facet]) == pytest.approx(total)
    assert float(costs["costPerMergedPullUsd"]) == pytest.approx(on_repos / 16, abs=1e-5)
    assert float(optio.get("/api/costs", days=1)["totalUsd"]) < total

    page = visit(optio, "/costs?days=7", color_scheme="dark")
    expect(page.locator(".tile", has_text="Merge rate")).to_contain_text("89%16 merged, 2 closed")
    expect(page.locator(".tile", has_text="By definition")).to_contain_text("Report")
    expect(page.locator(".chart rect")).to_have_count(7)
    press(page, "Monthly budget")
    page.get_by_label("Dollars a month").fill("50")
    press(page, "Save")
    expect(page.locator(".tile", has_text="This month")).to_contain_text("of $50.00")
    axe(page)


def test_settings_are_changed_on_a_phone(visit, axe, optio, github):
    repo = optio.add_repo(github)
    page = visit(optio, "/settings", viewport=PHONE)

    def submit(opener, button, **fields):
        press(page, opener)
        for label, value in fields.items():
            dialog(page).get_by_label(label.replace("_", " ")).first.fill(value)
        press(dialog(page), button)

    def go_on_to(name):
        axe(page)
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
        page.get_by_role("link", name=name, exact=True).click()

    submit("Edit", "Save", Required_checks="lint\ntests (3.13, linux)", Tasks_at_once="1")
    expect(page.locator(".row")).to_contain_text("1 at once")
    assert optio.get(f"/api/repos/{repo.id}")["repo"]["requiredChecks"] == ["lint", "tests (3.13, linux)"]
    go_on_to("Secrets")
    submit("Set a secret", "Save", Name="NPM_TOKEN", Value="made-up-value")
    press(row(page, "NPM_TOKEN"), "Delete")
    confirm(page)
    expect(row(page, "NPM_TOKEN")).to_have_count(0)
    go_on_to("Templates")
    submit("New template", "Save", Name="Bug", Text="Fix {{bug}}")
    expect(row(page, "Fix {{bug}}")).to_be_visible()
    go_on_to("API keys")
    submit("New key", "Create", Name=repo.full_name)
    holder = Client(optio.url, page.locator("#reveal input").input_value())
    holder.get("/api/tasks")
    press(page, "Done")
    press(row(page, repo.full_name), "Revoke")
    confirm(page)
    expect(row(page, repo.full_name)).to_have_count(0)
    holder.get("/api/tasks", status=401)
    go_on_to("Members")
    submit("Add a member", "Add", Name="Newcomer")
    newcomer = Client(optio.url, page.locator("#reveal input").input_value())
    press(page, "Done")
    page.get_by_label("Role of Newcomer").select_option("viewer")
    until(lambda: page.evaluate("1") and newcomer.get("/api/auth/me")["user"]["role"] == "viewer")
    go_on_to("Tasks")


def test_app_tasks_get_a_tab_and_are_all_that_an_apps_only_member_sees(visit, optio):
    assert "App Tasks" not in optio.http.get("/tasks").text
    company = Company(optio)
    company.agent("echo Looking; sleep 600")
    company.publish()
    clerk = company.person(appsOnly=True)
    task, other = company.start(clerk), optio.run(optio.define("true"))
    assert "App Tasks" in optio.http.get("/tasks").text
    assert "Answer Printer" in optio.http.get("/tasks?tab=apps").text
    for path in ("/tasks", f"/tasks/{other}", "/costs", "/settings/repos"):
        assert clerk.http.get(path).status_code == 403
    for path in ("/ws/events", f"/ws/logs/{other}"):
        with clerk.socket(path) as socket, pytest.raises(ConnectionClosed, match="4403"):
            socket.recv(10)

    page = visit(clerk, f"/tasks/{task['id']}")
    expect(page.locator("#log")).to_contain_text("Looking")
    expect(page.get_by_role("link", name="Settings")).to_have_count(0)
    press(page, "Cancel task")
    confirm(page)
    expect(page.locator("#standing .badge")).to_have_text("Cancelled")


def test_a_viewer_is_offered_no_action_and_errors_are_pages(optio, server):
    run = optio.run(job := optio.define("sleep 600"))
    viewer, stranger = optio.new_member("viewer").http, server.client.new_workspace().http
    for path in ("/jobs", f"/jobs/{job}", f"/tasks/{run}", "/costs", "/tasks"):
        page = viewer.get(path).raise_for_status().text
        assert re.findall('data-call="([^"]*)', page) == ["POST /sign-out"]
    for client, path, status, text in [
        (viewer, "/tasks/new", 403, "needs the member role"),
        (stranger, f"/tasks/{run}", 404, "no task with that id"),
        (stranger, f"/tasks/{run}/diff", 404, "no task with that id"),
        (stranger, f"/jobs/{job}", 404, "no task with that id"),
        (viewer, f"/jobs/{run}/runs/{run}", 404, "no run with that id"),
        (viewer, "/tasks?state=<b>", 400, "state: "),
        (viewer, "/nowhere", 404, "Check the address"),
    ]:
        reply = client.get(path)
        assert (reply.status_code, reply.headers["content-type"][:9]) == (status, "text/html")
        assert text in reply.text
    assert viewer.get("/api/nowhere").json() == {"error": "Not Found"}

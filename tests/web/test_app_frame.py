"""The SDK, the sandbox and the bridge, with an app that does whatever a test tells it to."""

import json
import re
from pathlib import Path
from uuid import uuid4

import pytest
from playwright.sync_api import expect

from tests.apps.support import Company, manifest, script
from tests.support.waiting import until

SOURCE = """\ufeff <!DOCTYPE html><script>
const kyoube = window.kyoube;
const atFirst = {context: kyoube.context, page: document.head.outerHTML, names: Object.keys(window)};
const outcome = (call) => call.then((value) => value ?? null, (error) => {
    const isProper = error instanceof kyoube.Error && error.message.startsWith(error.code + ": ");
    return isProper ? error.message : Promise.reject(error);
});
const heard = {};
const watch = (id, name) => kyoube.tasks.watch(id, (task) => (heard[name] ??= []).push(task.status));
window.parent = null;
</script>"""
POLICY = (
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data: blob:; "
    "font-src data:; connect-src 'none'; form-action 'none'; base-uri 'none'"
)


class App:
    """The app on a page whose clock the test can move on."""

    def __init__(self, page):
        self.page, self.requests = page, []
        page.clock.install()
        page.on("request", lambda request: "/api/" in request.url and self.requests.append(request))
        self.open()

    def open(self):
        self.page.goto("/apps/desk")
        element = self.page.wait_for_selector("iframe")
        self.frame, self.srcdoc = element.content_frame(), element.get_attribute("srcdoc")
        self.nonce = re.search('Nonce = "(.*?)"', self.srcdoc)[1]
        self.frame.wait_for_load_state()
        self.context = self.frame.evaluate("kyoube.ready()")
        self.requests.clear()

    def calls(self, *calls):
        """What each resolves to, or its error's message."""
        return self.frame.evaluate(
            f"Promise.all([{', '.join(f'kyoube.{call}' for call in calls)}].map(outcome))"
        )

    def post(self, *messages):
        self.frame.evaluate("(all) => all.forEach((each) => top.postMessage(each, '*'))", list(messages))

    def spoil_next(self, pattern, spoil):
        """Not with `times=1`: as that route is removed, it can strand a request that follows at once."""
        handlers = iter([spoil])
        self.page.route(pattern, lambda route: next(handlers, lambda later: later.continue_())(route))

    def wait(self, seconds):
        self.page.clock.fast_forward(seconds * 1000)

    def has_heard(self, **statuses):
        until(lambda: self.frame.evaluate("heard") == statuses, f"{statuses}", 20)

    def was_stopped(self, offence):
        notice = f"This app {offence} and was stopped. Reload the page to start it again."
        expect(self.page.get_by_role("alert")).to_have_text(notice)
        expect(self.page.locator("iframe")).to_have_count(0)


def publish(owner, source=SOURCE, **more):
    owner.post("/api/apps/desk", {"manifest": manifest(**more), "source": source})
    owner.post("/api/apps/desk/publish", {"tasksConfirmed": True})


@pytest.fixture
def company(optio):
    company = Company(optio)
    company.bot = company.agent(maxConcurrent=1)
    company.save()
    publish(optio, tables=[{"name": "tickets", "access": "readwrite"}])
    yield company
    company.change(company.bot, status="terminated")
    for task in optio.http.get("/api/tasks?type=run").json()["tasks"]:
        optio.http.post(f"/api/tasks/{task['id']}/cancel")


@pytest.fixture
def app(visit, company):
    visit.expect_error("Failed to load resource")
    company.clerk = company.person()
    return App(visit(company.clerk, "about:blank"))


def test_an_app_is_shut_in_and_reaches_data_and_tasks_through_the_sdk(app, company, visit):
    frame, row = app.frame, company.row
    expect(app.page.locator("iframe")).to_have_attribute("sandbox", "allow-scripts allow-forms allow-modals")
    assert app.srcdoc.startswith(
        f' <!DOCTYPE html><meta http-equiv="Content-Security-Policy" content="{POLICY}">'
    )
    at_first = frame.evaluate("atFirst")
    assert (len(bytes.fromhex(app.nonce)), at_first["context"]) == (16, None)
    assert app.nonce not in at_first["page"]
    assert not [name for name in at_first["names"] if "nonce" in name.lower()]
    assert frame.evaluate("[Object.isFrozen(kyoube), kyoube.version, origin]") == [True, 1, "null"]
    assert (
        frame.evaluate("kyoube.context")
        == app.context
        == company.clerk.get("/api/apps/desk/runtime")["context"]
    )
    for text in ("Content Security Policy", "allow-popups"):
        visit.expect_error(text)
    for reach in (
        "document.cookie",
        "localStorage",
        "top.document",
        "fetch('/api/health', {mode: 'no-cors'})",
        "open().name",
    ):
        assert frame.evaluate(f"(async () => {reach})().then(() => 'reached', () => 'refused')") == "refused"
    shows = """(src) => Object.assign(new Image(), {src}).decode().then(() => true, () => false)"""
    assert frame.evaluate(
        shows, "data:image/svg+xml,<svg xmlns='http://www.w3.org/2000/svg' width='1' height='1'/>"
    )
    assert not frame.evaluate(shows, app.page.locator(".brand img").evaluate("(logo) => logo.src"))

    [[added]] = app.calls("data.insert('tickets', [{subject: 'New'}])")
    new = json.dumps({"field": "subject", "op": "eq", "value": "New"})
    page, found, count, shape, undeclared = app.calls(
        f"data.query('tickets', {{where: {new}, limit: 1, companyId: '{uuid4()}'}})",
        f"data.get('tickets', '{added['id']}')",
        f"data.count('tickets', {new})",
        "data.describe('tickets')",
        "data.count('other')",
    )
    assert (page, found, count) == ({"rows": [added], "limit": 1, "offset": 0}, added, {"count": 1})
    assert (shape["name"], undeclared) == ("tickets", 'forbidden: app "desk" does not declare table "other"')
    assert app.calls(f"data.update('tickets', {{where: {new}}}, {{body: 'x'}})")[0]["rows"][0]["body"] == "x"
    assert app.calls(f"data.delete('tickets', {{ids: ['{added['id']}']}})") == [{"affected": 1}]
    assert all(
        said.startswith("disabled") for said in app.calls("decide()", "decideOutcome()", "connections.call()")
    )

    def lose_the_answer(route):
        route.fetch()
        route.abort()

    app.spoil_next("**/desk/tasks", lose_the_answer)
    [task] = app.calls(
        f"tasks.start('draft_reply', {{rowId: '{row}', inputs: {{tone: 'formal'}}, version: 1, x: 1}})"
    )
    assert app.requests[-1].post_data_json == company.asking() | {
        "version": 2,
        "companyId": app.context["companyId"],
    }
    got, listed, unlisted = app.calls(
        f"tasks.get('{task['id']}')", f"tasks.list({{rowId: '{row}'}})", "tasks.list({template: 'chat'})"
    )
    assert ([got["id"]], unlisted) == ([each["id"] for each in listed], [])
    assert got["startedBy"] == {"userId": company.clerk.id}
    assert app.calls(f"tasks.cancel('{task['id']}')")[0]["status"] == "cancelled"

    app.page.route("**/data/count", lambda route: None)
    frame.evaluate("window.slow = outcome(kyoube.data.count('tickets')); null")
    app.wait(30)
    assert frame.evaluate("slow") == "timeout: the host gave no answer in 30 seconds"
    unknown, second = app.calls("tasks.open('x')", f"tasks.open('{task['id']}')")
    assert (unknown, second) == (
        "not_found: no task from this app has that id",
        "limit: one task open per 10 seconds",
    )
    app.wait(10)
    app.page.route("**/tasks/y?*", lambda route: route.fulfill(json={"url": "/costs"}))
    assert app.calls("tasks.open('y')") == ["error: internal error"]
    app.wait(10)
    frame.evaluate(f"void kyoube.tasks.open('{task['id']}')")
    expect(app.page).to_have_url(task["url"])


def test_the_host_page_refuses_bad_params_and_stops_a_flood(app):
    nested = "Array({}).fill().reduce((inner) => {}, 1)".format
    bad_starts = [
        "tasks.start('Chat')",
        "tasks.start('chat\\n')",
        "tasks.start('chat', {rowId: 5})",
        "tasks.start('chat', {rowId: 'x'.repeat(101)})",
        "tasks.start('chat', {inputs: {A: 1}})",
        "tasks.start('chat', {inputs: {a: 1, b: 1, c: 1, d: 1, e: 1, f: 1}})",
        "tasks.start('chat', {inputs: {a: NaN}})",
        "tasks.start('chat', {inputs: {a: true}})",
        "tasks.start('chat', {inputs: {a: 'x'.repeat(201)}})",
        "tasks.start('chat', {inputs: [1]})",
    ]
    others = [
        *(f"tasks.{method}('../../x')" for method in ("get", "cancel", "open")),
        "tasks.get('x'.repeat(101))",
        "ui.openApp('../tasks')",
        "data.count('tickets', () => 1)",
        f"data.count('tickets', {nested(32, '[inner]')})",
        *(
            f"""data.count('tickets', JSON.parse('[{{"{key}": 1}}]'))"""
            for key in ("__proto__", "constructor", "prototype")
        ),
    ]
    for calls in (bad_starts[:5], bad_starts[5:] + others):
        assert {said.partition(":")[0] for said in app.calls(*calls)} == {"invalid"}
        app.wait(10)
    huge = nested(30, "[inner, inner, 'x'.repeat(1000)]")
    assert app.calls(f"data.count('tickets', {huge})") == ["limit: params are too large"]
    assert not app.requests
    assert app.calls("tasks.start('chat', {inputs: {a: '😀'.repeat(200)}})") == [
        'invalid: task input "a" is not declared'
    ]

    app.wait(10)
    toasts = ["ui.toast('<b>' + '😀'.repeat(200), 'warn')", *["ui.toast('Hi')"] * 5]
    assert app.calls(*toasts) == [None] * 6
    shown = app.page.locator("#toasts p").evaluate_all(
        "(all) => all.map((p) => [p.textContent, p.dataset.tone])"
    )
    assert shown == [["<b>" + "😀" * 197, "warn"], *[["Hi", "info"]] * 4]
    app.post(
        *[{"kyoube": 1, "id": 0, "method": "ui.toast", "params": {"__hello": True}, "nonce": app.nonce}] * 9
    )
    app.frame.evaluate("void kyoube.tasks.watch('', () => {})")
    said = app.calls(*["tasks.start('')"] * 6, *["tasks.get('')"] * 49)
    limits = {place: text for place, text in enumerate(said) if text.startswith("limit")}
    assert limits == {5: "limit: too many task starts", 54: "limit: too many requests"}
    for pause in (20, 10):  # a quiet window begins the count again
        app.wait(pause)
        assert app.calls(*["tasks.get('')"] * 61)[-1] == "limit: too many requests"
    app.wait(10)
    app.frame.evaluate("setTimeout(() => Array(61).fill('').map((id) => outcome(kyoube.tasks.get(id))))")
    app.was_stopped("made too many requests")


def test_an_app_that_forges_messages_or_navigates_is_stopped(app, company, visit):
    real = {
        "kyoube": 1,
        "id": "own",
        "method": "data.count",
        "params": {"table": "tickets"},
        "nonce": app.nonce,
    }
    greeting = real | {"method": "ui.toast", "params": {"__hello": True}, "nonce": "0" * 32}
    app.frame.evaluate(
        "window.told = []; addEventListener('message', ({data}) => data.result && told.push(data))"
    )
    app.frame.evaluate("addEventListener('message', ({data}) => data.event && told.push(data))")
    app.page.evaluate("(message) => [1, 2, 3].forEach(() => postMessage(message, '*'))", real)
    ignored = [
        None,
        "x",
        real | {"kyoube": 2},
        real | {"id": {}},
        real | {"params": []},
        real | {"method": "toString"},
    ]
    app.post(*ignored, greeting, real | {"nonce": None}, real)
    assert until(lambda: app.frame.evaluate("told")) == [{"kyoube": 1, "id": "own", "result": {"count": 2}}]
    assert len(app.requests) == 1
    greets_in_vain = """(srcdoc) => new Promise((onload) => {
        const twin = document.createElement('iframe');
        Object.assign(twin, {srcdoc, sandbox: 'allow-scripts', onload});
        window.greetings = 0;
        addEventListener('message', ({source}) => greetings += source === twin.contentWindow);
        document.body.prepend(twin);
    }).then(() => {})"""
    app.page.evaluate(greets_in_vain, app.srcdoc)
    for _ in range(24):
        app.page.clock.fast_forward(250)
    until(lambda: app.page.evaluate("greetings") == 20, "twenty greetings", 20)
    assert app.page.frames[-1].evaluate("kyoube.context") is None
    app.page.evaluate("document.body.firstChild.remove()")
    answers_itself = """() => {
        const asked = kyoube.data.count('tickets');
        for (let id = 0; id < 99; id++) postMessage({kyoube: 1, id: String(id), result: 'forged'}, '*');
        return asked;
    }"""
    assert app.frame.evaluate(answers_itself) == {"count": 2}
    app.frame.evaluate("(message) => setTimeout(() => top.postMessage(message, '*'))", greeting)
    app.was_stopped("sent messages that did not come from its own runtime")

    app.open()
    app.frame.evaluate("setTimeout(() => location.href = 'about:blank')")
    app.was_stopped("navigated away")
    visit.expect_error("Content Security Policy")
    publish(company.owner, "<script>location.href = '/api/health?row=secret'</script>")
    answered = []
    app.page.on("response", lambda response: answered.append(response.url))
    app.page.reload()
    app.was_stopped("navigated away")
    assert not [url for url in answered if "secret" in url]

    fetches = "fetch('/api/health', {mode: 'no-cors'}).catch(() => kyoube.ui.openApp('other'))"
    publish(company.owner, f"\u00a0<!doctype html><script>{fetches}</script>")
    app.page.reload()
    expect(app.page).to_have_url("/apps/other")


def test_watches_share_a_stream_outlast_failures_and_end(app, company):
    owner, evaluate = company.owner, app.frame.evaluate
    working = company.once(company.start(template="chat"), "working")["id"]
    ids = [company.start(person, "chat")["id"] for person in (owner, company.clerk) for _ in range(5)]

    def streams():
        return [request for request in app.requests if "/watch" in request.url]

    def comment(task_id):
        owner.post(f"/api/app-tasks/{task_id}/comments", {"body": "News"})

    app.spoil_next("**/watch?*", lambda route: route.fulfill(status=503, body="Down"))
    evaluate(f"window.stops = [watch('{working.upper()}', 'first'), watch('{uuid4()}', 'unknown')]; null")
    app.has_heard(first=["working"])
    evaluate(f"stops.push(watch('{working}', 'again')); null")
    app.has_heard(first=["working"] * 2, again=["working"])
    evaluate("(ids) => ids.forEach((id, place) => stops.push(watch(id, 'n' + place)))", ids)
    nine = {f"n{place}": ["waiting"] for place in range(9)}
    app.has_heard(first=["working"] * 2, again=["working"], **nine)
    assert len(streams()[-1].url.split("%2C")) == 10

    evaluate("Object.keys(heard).forEach((name) => delete heard[name]); stops[0](); stops[3]()")
    evaluate(
        f"void kyoube.tasks.watch('{ids[1]}', () => {{ console.error = () => {{}}; throw new Error(); }})"
    )
    app.has_heard(n1=["waiting"])
    evaluate(f"void watch('{ids[1]}', 'after'); void watch('{ids[9]}', 'tenth')")
    app.has_heard(n1=["waiting"] * 2, after=["waiting"], tenth=["waiting"])
    evaluate("Object.keys(heard).forEach((name) => delete heard[name])")
    opened = len(streams())
    comment(ids[0])
    owner.post(f"/api/apps/desk/tasks/{ids[2]}/cancel")
    comment(ids[2])
    comment(working)
    app.has_heard(n2=["cancelled"], again=["working"])
    assert len(streams()) == opened

    app.wait(20 * 60)
    evaluate(f"void watch('{ids[3]}', 'renewed')")
    app.has_heard(n2=["cancelled"], again=["working"], n3=["waiting"], renewed=["waiting"])
    app.wait(10 * 60)
    evaluate("Object.keys(heard).forEach((name) => delete heard[name])")
    comment(working)
    comment(ids[3])
    app.has_heard(n3=["waiting"], renewed=["waiting"])

    evaluate("void addEventListener('message', ({data}) => window.ended = data.taskId ?? window.ended)")
    group = company.group(appIds=[owner.get("/api/apps")[0]["id"]])
    until(lambda: evaluate("window.ended") == ids[3])
    owner.delete(f"/api/groups/{group}")
    evaluate(f"void watch('{ids[3]}', 'anew')")
    app.has_heard(n3=["waiting"], renewed=["waiting"], anew=["waiting"])


def test_the_manuals_example_shows_the_agents_draft(visit, company):
    manual = (Path(__file__).parents[2] / "docs/sdk.md").read_text()
    publish(company.owner, re.search("```html\n(.*?)```", manual, re.DOTALL)[1])
    command = script("""
        row = json.loads(tool("data_query", table="tickets", limit=1))["rows"][0]
        tool("data_update", table="tickets", ids=[row["id"]], patch=dict(reply_draft="Unplug it."))
        tool("task_set_status", status="done")
    """)
    company.change(company.bot, command=command)
    frame = visit(company.owner, "/apps/desk").frame_locator("iframe")
    frame.get_by_role("button", name="Draft a reply").click()
    expect(frame.locator("p")).to_have_text("Unplug it.")

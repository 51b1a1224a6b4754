"""Who may reach each route, page and socket. A new one has to be added to the table."""

import re

from websockets.exceptions import ConnectionClosed

from tests.support.furnished import Furnished, routes
from tests.support.server import Client

NO_ONE = ()
ADMINS = ("admin",)
MEMBERS = ("member", *ADMINS)
READERS = ("viewer", *MEMBERS)
PEOPLE = ("apps only", *READERS)
APP_USERS = ("apps only", *MEMBERS)
DATA_WRITERS = ("agent", *APP_USERS)
DATA_READERS = ("viewer", *DATA_WRITERS)
UNKNOWN = ("nobody", "run token")
EVERYONE = (*UNKNOWN, *DATA_READERS)

TABLE = {
    EVERYONE: """
        GET /openapi.json
        GET /docs
        GET /docs/oauth2-redirect
        GET /api/health
        POST /api/hooks/{path}
        POST /api/webhooks/{platform}
        GET /sign-in
        GET /sign-in/oidc
        GET /sign-in/oidc/callback
        GET /settings
    """,
    ADMINS: """
        GET /apps/{slug}/versions/{number}/publish
        GET /settings/agents
        GET /settings/agents/{which}
        GET /settings/audit
        GET /settings/data-access
        GET /settings/groups
        GET /settings/groups/{which}
        GET /settings/members/{user_id}
        GET /settings/members
        POST /api/tables
        POST /api/tables/{table}/fields
        GET /api/apps/{slug}/publish-preview
        POST /api/apps/{slug}/publish
        POST /api/apps/{slug}/rollback
        POST /api/apps/{slug}/archive
        GET /api/doctor
        POST /api/prompt-templates
        POST /api/repos
        PATCH,DELETE /api/repos/{repo_id}
        POST /api/repos/{repo_id}/detect
        POST /api/secrets
        DELETE /api/secrets/{name}
        PUT /api/budgets
        POST /api/repos/{repo_id}/webhook
        POST /api/workspaces
        GET /api/admin/app-tasks
        POST,GET /api/members
        PATCH,DELETE /api/members/{user_id}
        GET,POST /api/groups
        PATCH,DELETE /api/groups/{group_id}
        GET /api/audit
        GET,POST /api/agents
        PATCH,DELETE /api/agents/{agent_id}
        GET,PATCH /api/company
        GET,POST /api/notifications
        DELETE /api/notifications/{webhook_id}
    """,
    MEMBERS: """
        GET /tasks/new
        GET /settings/secrets
        POST /api/tasks/bulk/retry-failed
        POST /api/tasks/bulk/cancel-active
        POST /api/tasks/reorder
        POST /api/tasks/{task_id}/cancel
        POST /api/tasks/{task_id}/retry
        POST /api/tasks/{task_id}/resume
        POST /api/tasks/{task_id}/force-restart
        POST /api/tasks/{task_id}/run-now
        POST /api/tasks/{task_id}/force-redo
        POST /api/tasks
        PATCH,DELETE /api/tasks/{task_id}
        POST /api/tasks/{task_id}/clone
        POST /api/tasks/{task_id}/runs
        POST /api/tasks/{task_id}/triggers
        PATCH,DELETE /api/tasks/{task_id}/triggers/{trigger_id}
        POST /api/prompt-templates/named
        PATCH,DELETE /api/prompt-templates/{template_id}
        POST /api/tasks/{task_id}/comments
        PATCH,DELETE /api/tasks/{task_id}/comments/{comment_id}
        GET /api/secrets
        POST /api/tasks/{task_id}/subtasks
        POST /api/tasks/{task_id}/review
        POST /api/tasks/{task_id}/dependencies
        DELETE /api/tasks/{task_id}/dependencies/{other_id}
        POST /api/tasks/{task_id}/messages
        POST /api/tasks/{task_id}/message
        POST /api/apply
        POST /api/issues/assign
        POST /api/pull-requests/merge
        POST /api/jobs
        PATCH,DELETE /api/jobs/{task_id}
        POST /api/jobs/{task_id}/clone
        POST /api/jobs/{task_id}/triggers
        PATCH,DELETE /api/jobs/{task_id}/triggers/{trigger_id}
        POST /api/task-configs
        PATCH,DELETE /api/task-configs/{task_id}
        POST /api/task-configs/{task_id}/clone
        POST /api/task-configs/{task_id}/triggers
        PATCH,DELETE /api/task-configs/{task_id}/triggers/{trigger_id}
        POST /api/jobs/{task_id}/runs
        POST /api/task-configs/{task_id}/run
        POST /api/workflow-runs/{task_id}/{action}
    """,
    READERS: """
        GET /tasks/{task_id}
        GET /api/tasks
        GET /api/tasks/search
        GET /api/tasks/stats
        GET /api/tasks/{task_id}
        GET /api/tasks/{task_id}/events
        GET /api/tasks/{task_id}/runs
        GET /api/tasks/{task_id}/runs/{run_id}
        GET /api/tasks/{task_id}/triggers
        GET /api/tasks/{task_id}/triggers/{trigger_id}/deliveries
        GET /api/prompt-templates
        GET /api/prompt-templates/effective
        GET /api/prompt-templates/review-default
        GET /api/prompt-templates/builtin-default
        POST /api/prompt-templates/{template_id}/preview
        GET /api/tasks/{task_id}/logs
        GET /api/tasks/{task_id}/logs/export
        GET /api/tasks/{task_id}/comments
        GET /api/repos
        GET /api/repos/{repo_id}
        GET /api/tasks/{task_id}/subtasks
        GET /api/tasks/{task_id}/subtasks/status
        GET /api/tasks/{task_id}/dependencies
        GET /api/tasks/{task_id}/dependents
        GET /api/tasks/{task_id}/messages
        GET /api/tasks/{task_id}/activity
        GET /api/tasks/{task_id}/diff
        GET /api/tasks/{task_id}/checks
        POST /api/previews/prompt
        POST /api/previews/schedule
        GET /api/budgets
        GET /api/costs
        GET /api/auth/ws-token
        GET /api/workspaces
        GET /api/export
        GET /api/issues
        GET /api/pull-requests
        GET /api/pull-requests/status
        GET /api/jobs/stats
        GET /api/jobs
        GET /api/jobs/{task_id}
        GET /api/jobs/{task_id}/runs
        GET /api/jobs/{task_id}/triggers
        GET /api/jobs/{task_id}/triggers/{trigger_id}/deliveries
        GET /api/task-configs
        GET /api/task-configs/{task_id}
        GET /api/task-configs/{task_id}/runs
        GET /api/task-configs/{task_id}/triggers
        GET /api/task-configs/{task_id}/triggers/{trigger_id}/deliveries
        GET /api/workflow-runs/{task_id}
        GET /api/workflow-runs/{task_id}/logs
        WS /ws/logs/{task_id}
        WS /ws/workflow-runs/{task_id}/logs
        WS /ws/events
        GET /tasks
        GET /tasks/issues
        GET /tasks/pulls
        GET /tasks/pulls/status
        GET /jobs
        GET /tasks/scheduled
        GET /jobs/{definition_id}
        GET /jobs/{definition_id}/runs/{run_id}
        GET /tasks/{task_id}/diff
        GET /tasks/{task_id}/checks
        GET /costs
        GET /settings/repos
        GET /settings/templates
        GET /settings/keys
    """,
    PEOPLE: """
        GET /apps
        GET /tasks/{task_id}/thread
        GET /api/auth/me
        POST,GET /api/auth/api-keys
        DELETE /api/auth/api-keys/{key_id}
        GET /
    """,
    DATA_READERS: """
        POST /sign-out
        GET /api/access/me
        GET /api/apps
        GET /api/apps/{slug}
        GET /api/app-tasks/{task_id}
        GET /api/tables
        GET /api/tables/{table}
        GET /api/tables/{table}/rows/{row_id}
        POST /api/tables/{table}/rows/query
        POST /api/tables/{table}/rows/count
    """,
    DATA_WRITERS: """
        POST /api/apps
        POST /api/apps/{slug}
        GET /api/apps/{slug}/runtime
        POST /api/apps/{slug}/data/{method}
        GET /api/apps/{slug}/tasks
        GET /api/apps/{slug}/tasks/{task_id}
        GET /api/apps/{slug}/watch
        POST /api/app-tasks/{task_id}/comments
        DELETE /api/app-tasks/{task_id}/comments/{comment_id}
        POST /api/app-tasks/{task_id}/status
        POST /api/tables/{table}/import
        POST /api/tables/{table}/rows
        POST /api/tables/{table}/rows/update
        POST /api/tables/{table}/rows/delete
    """,
    APP_USERS: """
        GET /apps/{slug}
        GET /apps/{slug}/versions
        POST /api/apps/{slug}/tasks
        POST /api/apps/{slug}/tasks/{task_id}/cancel
    """,
    # These take another proof than the caller's token, and are sent a wrong one.
    NO_ONE: """
        POST /sign-in
    """,
}
ALLOWED = [
    (f"{method} {path}", callers)
    for callers, lines in TABLE.items()
    for methods, path in map(str.split, lines.strip().splitlines())
    for method in methods.split(",")
]
# A caller with the right role is still refused what is someone else's.
PERSONAL = re.compile(r"{comment_id}|{slug}/tasks/{task_id}/cancel|POST .*/messages?$")


def test_the_table_holds_every_route_once():
    assert sorted(route for route, _ in ALLOWED) == sorted(routes())


def ask(client, route, place):
    """The status and the text. A socket's close and the way to the sign-in page count as their statuses."""
    method, path = route.split()
    path = path.format(**place.path_ids(route))
    if method == "WS":
        with client.socket(path) as socket:
            try:
                return 200, socket.recv(10)
            except ConnectionClosed as closed:
                return closed.rcvd.code - 4000, closed.rcvd.reason
    with client.http.stream(method, path, params=place.query(route), json=place.body(route)) as reply:
        client.http.cookies.clear()
        if reply.headers.get("location", "").startswith("/sign-in?"):
            return 401, ""
        is_endless = "event-stream" in reply.headers.get("content-type", "")
        return reply.status_code, "" if is_endless else reply.read().decode()


def holdings(owner):
    lists = "repos secrets tables apps agents groups budgets notifications prompt-templates export audit"
    rows = owner.post("/api/tables/tickets/rows/query")
    states = [(task["id"], task.get("state")) for task in owner.get("/api/tasks", type="all")["tasks"]]
    return rows, states, *(owner.get(f"/api/{name}") for name in lists.split())


def test_each_caller_reaches_only_what_the_table_says(optio, server, github):
    place = Furnished(optio, github, "echo token $OPTIO_MCP_TOKEN | sed 's/./&,/g'; sleep 600")
    run_token = optio.wait_for_log(place.app_task, "t,o,k,e,n").replace(",", "").split()[1]
    callers = {
        "nobody": Client(server.url, None),
        "run token": Client(server.url, run_token),
        "agent": place.agent,
        "apps only": place.company.person(appsOnly=True),
        "viewer": optio.new_member("viewer"),
        "member": optio.new_member("member"),
        "admin": optio,
    }
    elsewhere = server.client.new_workspace()
    elsewhere.run(elsewhere.define("true"))  # so that its socket has something to say
    outsider = Client(server.url, elsewhere.new_member("owner").token, optio.headers["X-Workspace-Id"])
    for run in (place.task, place.other_task, place.run):
        optio.settled(run)
    wrong, before = [], holdings(optio)

    def expect(who, route, is_right):
        status, text = ask(callers.get(who, outsider), route, place)
        if not is_right(status) or (who not in allowed[route] and place.mark in text):
            wrong.append(f"{route} as {who}: {status} {text[-200:]}")

    allowed = dict(ALLOWED)
    for route, may in ALLOWED:
        for who in callers.keys() - set(may):
            expect(who, route, (401 if who in UNKNOWN or may is NO_ONE else 403).__eq__)
        if route.startswith("WS") and "{" in route:
            expect("outsider", route, (403).__eq__)
        elif re.search("_id}|{slug}|{which}", route):
            expect("outsider", route, lambda status: status in (400, 404))
        else:  # which acts in the outsider's own workspace
            expect("outsider", route, lambda status: status < 500)
    assert holdings(optio) == before
    assert optio.task(place.app_task)["state"] == "running", "The run token was to be a live one."

    # Whatever ends something comes last, and the parts before their whole.
    for route in sorted(allowed, key=lambda route: (bool(re.search("DELETE|archive", route)), -len(route))):
        for position, who in enumerate(allowed[route][::-1]):
            refusals = {401} if position and PERSONAL.search(route) else {401, 403}
            refusals |= {404} if not position and allowed[route] is not EVERYONE else set()
            expect(who, route, lambda status, refusals=refusals: status not in refusals and status < 500)
    optio.post("/api/tasks/bulk/cancel-active")
    assert not wrong, "\n".join(wrong)

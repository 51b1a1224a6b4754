"""Issues, their labels and their comments."""

from tests.support.fake_github.routes import REPO, route
from tests.support.fake_github.state import Refused, invalid, next_id

ISSUE = f"{REPO}/issues/{{issue_number}}"


@route("GET", f"{REPO}/issues")
def _list(call):
    labels = {name.lower() for name in call.query.get("labels", "").split(",") if name}
    wanted = [
        each
        for each in call.repo.numbered
        if call.query.get("state", "open") in ("all", "open" if each.state == "open" else "closed")
        and labels <= {name.lower() for name in each.labels}
        and each.updated_at >= call.query.get("since", "")
    ]
    latest_first = sorted(wanted, key=lambda each: (each.updated_at, each.number), reverse=True)
    return [_issue(call, each) for each in call.page_by_cursor(latest_first)]


@route("GET", ISSUE)
def _get(call):
    return _issue(call, _named(call))


@route("PATCH", ISSUE)
def _change(call):
    _named(call).change(**call.body)
    return call.whole("issue", _issue(call, _named(call)))


@route("GET", f"{ISSUE}/comments")
def _comments(call):
    return call.page(_named(call).talk)


@route("POST", f"{ISSUE}/comments", 201)
def _comment(call):
    return _named(call).say(call.login, call.body["body"])


@route("GET", f"{ISSUE}/events")
def _events(call):
    return [
        call.whole(
            "labeled-issue-event", {"event": event, "actor": {"login": actor}, "label": {"name": name}}
        )
        for event, actor, name in call.page(_named(call).events)
    ]


@route("POST", f"{ISSUE}/labels")
def _add_labels(call):
    for name in call.body["labels"]:
        _named(call).label(call.login, name)
    return [{"name": name} for name in _named(call).labels]


@route("GET", f"{REPO}/labels")
def _labels(call):
    return call.page([{"name": name} for name in call.repo.labels])


@route("POST", f"{REPO}/labels", 201)
def _create_label(call):
    if call.body["name"].lower() in map(str.lower, call.repo.labels):
        raise invalid(field="name", code="already_exists")
    call.repo.labels.append(call.body["name"])
    return {"id": next_id(), "name": call.body["name"]}


def _named(call):
    if not 0 < (number := int(call.parts["issue_number"])) <= len(call.repo.numbered):
        raise Refused(404, "Not Found")
    return call.repo.numbered[number - 1]


def _issue(call, issue):
    return {
        "id": call.repo.id * 10_000 + issue.number,
        "number": issue.number,
        "html_url": f"{call.repo_url}/issues/{issue.number}",
        "user": {"login": issue.author},
        "title": issue.title,
        "body": issue.body or None,
        "state": "open" if issue.state == "open" else "closed",
        "labels": [{"name": name} for name in issue.labels],
        "created_at": issue.created_at,
        "updated_at": issue.updated_at,
    } | ({"pull_request": {}} if issue in call.repo.pulls else {})

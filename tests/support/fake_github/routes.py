"""The REST endpoints. Each gives the fields that carry meaning; the description supplies the others."""

import zlib
from dataclasses import dataclass, field
from urllib.parse import urlencode

from tests.support.fake_github.state import Refused, Repo, next_id

REPO = "/repos/{owner}/{repo}"
UNFINISHED = ("queued", "in_progress", "waiting", "requested", "pending")
PAGES_WITHOUT_CURSOR = 3
ROUTES = []


@dataclass
class Call:
    host_url: str
    path: str
    parts: dict
    query: dict
    body: dict | None
    page_cap: int
    whole: object
    """Fills in the blanks of a named schema, for an answer that may have one of several."""
    login: str | None = None
    app: object = None
    repo: Repo | None = None
    reply_headers: dict = field(default_factory=dict)

    @property
    def pull(self):
        return self.repo.pull(int(self.parts["pull_number"]))

    @property
    def repo_url(self):
        return f"{self.host_url}/{self.repo.owner}/{self.repo.name}"

    def page(self, items):
        size, number = min(int(self.query.get("per_page", 30)), self.page_cap), int(self.query.get("page", 1))
        if len(items) > size * number:
            query = urlencode(self.query | {"page": number + 1})
            self.reply_headers["Link"] = f'<{self.host_url}{self.path}?{query}>; rel="next"'
        return items[size * (number - 1) : size * number]

    def page_by_cursor(self, items):
        """GitHub refuses the far pages of a long list of issues unless its own links are followed."""
        number, start = int(self.query.get("page", 1)), int(self.query.get("after", 0))
        if number > PAGES_WITHOUT_CURSOR and not start:
            raise Refused(422, "Pagination with the page parameter is not supported for large datasets")
        page = self.page(items)
        if link := self.reply_headers.get("Link"):
            cursor = urlencode(self.query | {"page": number + 1, "after": start + len(page)})
            self.reply_headers["Link"] = f'{link.partition("?")[0]}?{cursor}>; rel="next"'
        return page

    def counted(self, name, items):
        return {"total_count": len(items), name: self.page(items)}


def route(method, template, status=200):
    return lambda handler: ROUTES.append((method, template, status, handler))


@route("GET", "/user")
def _user(call):
    return {"login": call.login}


@route("GET", REPO)
def _repo(call):
    switches = {"allow_squash_merge": "squash", "allow_merge_commit": "merge", "allow_rebase_merge": "rebase"}
    return _repository(call) | {switch: method in call.repo.methods for switch, method in switches.items()}


@route("GET", f"{REPO}/installation")
def _installation(call):
    if call.repo not in call.app.installed_on:
        raise Refused(404, "Not Found")
    return {"id": call.app.id}


@route("POST", "/app/installations/{installation_id}/access_tokens", 201)
def _access_token(call):
    if set(names := call.body.get("repositories", ())) - {repo.name for repo in call.app.installed_on}:
        raise Refused(422, "There is at least one repository that does not exist or is not accessible")
    return call.app.mint(names)


@route("GET", f"{REPO}/rules/branches/{{branch}}")
def _rules(call):
    return call.page(call.repo.rules)


@route("GET", f"{REPO}/branches/{{branch}}")
def _branch(call):
    return {"name": call.parts["branch"], "protection": {"enabled": bool(call.repo.protection)}}


@route("GET", f"{REPO}/branches/{{branch}}/protection")
def _protection(call):
    return call.repo.protection


@route("GET", f"{REPO}/hooks")
def _hooks(call):
    hooks = call.repo.hooks.items()
    return call.page([{"id": key, "config": {"url": hook["config"]["url"]}} for key, hook in hooks])


@route("POST", f"{REPO}/hooks", 201)
def _create_hook(call):
    call.repo.hooks[key := next_id()] = call.body
    return {"id": key}


@route("DELETE", f"{REPO}/hooks/{{hook_id}}", 204)
def _delete_hook(call):
    del call.repo.hooks[int(call.parts["hook_id"])]


@route("GET", f"{REPO}/collaborators/{{username}}/permission")
def _permission(call):
    return {"permission": call.repo.permissions.get(call.parts["username"], "none")}


@route("GET", f"{REPO}/pulls")
def _list_pulls(call):
    def wanted(pull):
        state = "open" if pull.state == "open" else "closed"
        head = call.query.get("head", "")
        # A filter with no `owner:` is ignored. One with it also matches the forks that this owner has.
        from_head = ":" not in head or head.lower() == f"{call.repo.owner}:{pull.branch}".lower()
        return from_head and call.query.get("state", "open") in (state, "all")

    return [_pull(call, pull) for pull in call.page(list(filter(wanted, reversed(call.repo.pulls))))]


@route("POST", f"{REPO}/pulls", 201)
def _create_pull(call):
    fields = dict(call.body)
    pull = call.repo.open_pull(call.login, fields.pop("head").rpartition(":")[2], **fields)
    return _pull(call, pull) | {"mergeable": None, "mergeable_state": "unknown"}


@route("GET", f"{REPO}/pulls/{{pull_number}}")
def _get_pull(call):
    pull = call.pull
    mergeable = call.repo.look_at(pull)
    state = {
        None: "unknown",
        False: "dirty",
        True: "draft" if pull.draft else call.repo.hold(pull) or "clean",
    }
    details = {"mergeable": mergeable, "mergeable_state": state[mergeable], "merged": pull.state == "merged"}
    return _pull(call, pull) | details


@route("PUT", f"{REPO}/pulls/{{pull_number}}/merge")
def _merge(call):
    sha = call.repo.merge(call.pull, call.body.get("merge_method", "merge"), call.body.get("sha"))
    return {"sha": sha, "merged": True, "message": "Pull Request successfully merged"}


@route("GET", f"{REPO}/pulls/{{pull_number}}/reviews")
def _reviews(call):
    return call.page(call.pull.reviews)


@route("POST", f"{REPO}/pulls/{{pull_number}}/reviews")
def _add_review(call):
    pull, comments = call.pull, [(each["path"], each["line"], each["body"]) for each in call.body["comments"]]
    if call.body["event"] != "COMMENT" and call.login == pull.author:
        raise Refused(422, "Unprocessable Entity", errors=["Can not approve your own pull request"])
    changed = call.repo.git.git("diff", "--name-only", f"{pull.base}...{call.body['commit_id']}").split("\n")
    if any(path not in changed for path, _, _ in comments):
        raise Refused(422, "Unprocessable Entity", errors=["Path could not be resolved"])
    return call.repo.add_review(pull.number, call.login, "COMMENTED", call.body["body"], comments)


@route("GET", f"{REPO}/pulls/{{pull_number}}/comments")
def _comments(call):
    return call.page(call.pull.comments)


@route("PUT", f"{REPO}/pulls/{{pull_number}}/update-branch", 202)
def _update_branch(call):
    call.repo.update_branch(call.pull, call.body["expected_head_sha"])
    return {"message": "Updating pull request branch."}


@route("GET", f"{REPO}/check-runs/{{check_run_id}}/annotations")
def _annotations(call):
    return call.page(call.repo.annotations.get(int(call.parts["check_run_id"]), []))


@route("GET", f"{REPO}/actions/jobs/{{job_id}}/logs", 302)
def _job_log(call):
    if int(job := call.parts["job_id"]) not in call.repo.logs:
        raise Refused(404, "Not Found")
    call.reply_headers["Location"] = f"{call.host_url}/_storage/{job}"


@route("GET", f"{REPO}/commits/{{ref}}/status")
def _status(call):
    statuses = list(call.repo.statuses.get(_commit(call), {}).values())
    states = {status["state"] for status in statuses}
    state = "failure" if states & {"failure", "error"} else "success" if states == {"success"} else "pending"
    return call.counted("statuses", statuses) | {"state": state, "sha": call.parts["ref"]}


@route("GET", f"{REPO}/commits/{{ref}}/check-runs")
def _check_runs(call):
    runs = [
        {"id": run_id, "name": name, "html_url": f"{call.repo_url}/runs/{run_id}"}
        | {"check_suite": {"id": suite.id}, "app": {"slug": suite.app}, **_progress(outcome)}
        for suite in _suites(call, _commit(call))
        for name, (run_id, outcome) in suite.runs.items()
    ]
    return call.counted("check_runs", runs)


@route("GET", f"{REPO}/commits/{{ref}}/check-suites")
def _check_suites(call):
    suites = [
        {"id": suite.id, "app": {"slug": suite.app, "name": suite.app}}
        | {"latest_check_runs_count": len(suite.runs), **_progress(_outcome(suite))}
        for suite in _suites(call, _commit(call))
    ]
    return call.counted("check_suites", suites)


@route("GET", f"{REPO}/actions/runs")
def _workflow_runs(call):
    runs = [
        {"id": suite.id, "check_suite_id": suite.id, "html_url": f"{call.repo_url}/actions/runs/{suite.id}"}
        | {"name": suite.workflow, "workflow_id": zlib.crc32(suite.workflow.encode()), "event": suite.event}
        | _progress(_outcome(suite))
        for suite in _suites(call, call.query["head_sha"])
        if suite.app == "github-actions"
    ]
    return call.counted("workflow_runs", runs)


def _commit(call):
    if call.repo.git.git("cat-file", "-e", sha := call.parts["ref"], check=False) is None:
        raise Refused(422, f"No commit found for SHA: {sha}")
    return sha


def _suites(call, sha):
    return [suite for suite in reversed(call.repo.suites) if suite.sha == sha]


def _outcome(suite):
    outcomes = [outcome for _, outcome in suite.runs.values()] or ["queued"]
    worst_first = (*UNFINISHED, "action_required", "cancelled", "timed_out", "failure", "success")
    return suite.outcome or next((each for each in worst_first if each in outcomes), outcomes[0])


def _progress(outcome):
    if outcome in UNFINISHED:
        return {"status": outcome, "conclusion": None}
    return {"status": "completed", "conclusion": outcome}


def _repository(call):
    repo = call.repo
    return {
        "id": repo.id,
        "name": repo.name,
        "full_name": f"{repo.owner}/{repo.name}",
        "owner": {"login": repo.owner},
        "private": True,
        "default_branch": repo.git.default_branch,
        "html_url": call.repo_url,
    }


def _pull(call, pull):
    base = _repository(call)
    source = base | {"id": -base["id"], "fork": True} if pull.from_fork else base
    return {
        "number": pull.number,
        "html_url": f"{call.repo_url}/pull/{pull.number}",
        "user": {"login": pull.author},
        "title": pull.title,
        "body": pull.body,
        "draft": pull.draft,
        "created_at": pull.created_at,
        "updated_at": pull.updated_at,
        "state": "open" if pull.state == "open" else "closed",
        "merged_at": "2025-01-01T00:00:00Z" if pull.state == "merged" else None,
        "head": {"ref": pull.branch, "sha": pull.head_sha, "repo": source},
        "base": {"ref": pull.base, "repo": base},
    }

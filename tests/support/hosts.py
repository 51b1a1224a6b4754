"""Plays the people and the CI on a git host, with one synchronous interface over both hosts.

`bot` is the account whose token Optio holds. `person` may write to every repo, and `stranger` only read.
"""

import asyncio
import hmac
import secrets
from collections import namedtuple
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager
from itertools import count

import httpx
import msgspec

from optio.programs import Programs
from optio.server.embedded.gitea import run_gitea
from optio.settings import Settings
from tests.support.fake_github.bare import Bare
from tests.support.fake_github.description import PACKAGE, Description
from tests.support.fake_github.server import FakeGitHub
from tests.support.waiting import until

SeenPull = namedtuple("SeenPull", "number branch base title body state head_sha draft")
SeenIssue = namedtuple("SeenIssue", "state labels comments")
FIRST_FILES = {"README.md": "# Sample\n"}


@contextmanager
def fake_github(folder):
    @asynccontextmanager
    async def serving():
        description = Description(await Programs(Settings()).npm(PACKAGE))
        async with FakeGitHub(folder, description).serving() as server:
            yield server

    with _in_background(serving()) as server:
        yield GitHubHost(server)
    server.verify()


@contextmanager
def real_gitea(folder):
    with (
        _in_background(run_gitea(Programs(Settings()), folder / "server")) as gitea,
        httpx.Client(base_url=f"{gitea.url}/api/v1", trust_env=False, timeout=60) as http,
    ):
        yield GiteaHost(gitea, http, folder / "mirrors")


@contextmanager
def _in_background(context):
    """Hold an asynchronous context open, on a loop and a thread of its own."""
    entered, finished = Future(), Future()

    async def hold():
        async with context as value:
            entered.set_result(value)
            await asyncio.wrap_future(finished)

    with ThreadPoolExecutor(1) as thread:
        holding = thread.submit(asyncio.run, hold())
        try:
            until(lambda: entered.done() or holding.done(), "a git host to start", timeout=900)
            yield entered.result() if entered.done() else holding.result()
        finally:
            finished.set_result(None)
        holding.result()


class Repo:
    """The git side, which is the same on both hosts."""

    def __init__(self, host, name, git):
        self.full_name = f"{host.bot}/{name}"
        self.url = f"{host.url}/{self.full_name}"
        self.default_branch = git.default_branch
        self._host, self._git = host, git

    def commit(self, branch, files, message="Change some files"):
        heads = self._current().heads()
        sha = self._git.commit_files(heads.get(branch) or heads.get(self.default_branch), files, message)
        self._publish(branch, sha)
        return sha

    def head(self, branch):
        return self._current().heads().get(branch)

    def branches(self):
        return list(self._current().heads())

    def read(self, path, ref=None):
        return self._current().read(path, ref or self.default_branch)

    def log(self, branch):
        """Newest first, each with `sha`, `message`, `author_name` and `author_email`."""
        return self._current().log(branch)


class GitHubHost:
    platform, bot = "github", "bot"

    def __init__(self, server):
        self.server, self.url = server, server.url
        self.token, self.revoke = self.new_token(), server.revoke

    def new_token(self, login=bot):
        return self.server.new_token(login)

    def create_repo(self, files=None, default_branch="main"):
        repo = GitHubRepo(self, self.server.create_repo(self.bot, _unique("repo"), default_branch))
        repo.commit(default_branch, files or FIRST_FILES, "Begin")
        return repo


class GitHubRepo(Repo):
    def __init__(self, host, state):
        super().__init__(host, state.name, state.git)
        self.state = state
        state.permissions |= {"person": "write", "stranger": "read"}

    def pulls(self):
        """Oldest first."""
        head = self.state.true_head
        return [
            SeenPull(
                pull.number, pull.branch, pull.base, pull.title, pull.body, pull.state, head(pull), pull.draft
            )
            for pull in self.state.pulls
        ]

    def open_pull(self, branch, title, from_fork=False, by="person"):
        with self._host.server.lock:
            return self.state.open_pull(by, branch, self.default_branch, title, from_fork=from_fork).number

    def open_issue(self, title, body="", by="person"):
        with self._host.server.lock:
            number = self.state.open_issue(by, title, body).number
        self._announce("issues", issue={"number": number})
        return number

    def label(self, number, name, by="person"):
        with self._host.server.lock:
            self.state.numbered[number - 1].label(by, name)
        self._announce("issues", issue={"number": number})

    def edit_issue(self, number, **fields):
        self.state.numbered[number - 1].change(**fields)
        self._announce("issues", issue={"number": number})

    def comment(self, number, text, by="person"):
        self.state.numbered[number - 1].say(by, text)

    def issue(self, number):
        issue = self.state.numbered[number - 1]
        return SeenIssue(issue.state, issue.labels, [each["body"] for each in issue.talk])

    def set_check(self, sha, name, state, says=None):
        """As a job of GitHub Actions, in a workflow of its own."""
        outcome = "in_progress" if state == "pending" else state
        with self._host.server.lock:
            self.state.suites = [
                each for each in self.state.suites if (each.sha, each.workflow) != (sha, name)
            ]
            job, _ = self.state.add_suite(sha, {name: outcome}, workflow=name).runs[name]
            if says:
                self.state.logs[job] = says.encode()
        self._announce("check_run", check_run={"head_sha": sha, "pull_requests": []})
        return job

    def protect(self, *, approvals=0, up_to_date=False):
        flags = ("dismiss_stale_reviews_on_push", "require_code_owner_review", "require_last_push_approval")
        reviews = dict.fromkeys([*flags, "required_review_thread_resolution"], False)
        checks = {"required_status_checks": [], "strict_required_status_checks_policy": up_to_date}
        self.state.rules = [
            {"type": "pull_request", "parameters": reviews | {"required_approving_review_count": approvals}},
            {"type": "required_status_checks", "parameters": checks},
        ]

    def allow_only(self, method):
        self.state.methods = {method}

    def webhooks(self):
        return [hook["config"]["url"] for hook in self.state.hooks.values()]

    def review(self, number, verdict, body="", by="person", comments=()):
        """Each comment is a path, a line and a text."""
        states = {"approve": "APPROVED", "request_changes": "CHANGES_REQUESTED", "comment": "COMMENTED"}
        review = self.state.add_review(number, by, states[verdict], body, comments)
        self._announce("pull_request_review", pull_request={"number": number})
        return review["id"]

    def reviews(self, number):
        """Each as one text, with its inline comments."""
        pull = self.state.pull(number)
        return [
            _with_comments(
                review,
                [each for each in pull.comments if each["pull_request_review_id"] == review["id"]],
                "line",
            )
            for review in pull.reviews
        ]

    def dismiss(self, number, review_id):
        next(each for each in self.state.pull(number).reviews if each["id"] == review_id)["state"] = (
            "DISMISSED"
        )

    def retarget(self, number, base):
        self.state.pull(number).base = base

    def merge(self, number):
        with self._host.server.lock:
            self.state.merge(self.state.pull(number), "merge")

    def close(self, number):
        with self._host.server.lock:
            self.state.end(self.state.pull(number), "closed")

    def rename(self):
        """`url` and `full_name` keep the old name."""
        self._host.server.rename(self.state, "new-owner", _unique("renamed"))

    def _current(self):
        return self._git

    def _publish(self, branch, sha):
        self._git.move(branch, sha)
        self._announce("push", ref=f"refs/heads/{branch}")

    def _announce(self, event, **fields):
        body = msgspec.json.encode(fields | {"repository": {"html_url": self.url}})
        for hook in self.state.hooks.values():
            if event in hook["events"]:
                signature = hmac.new(hook["config"]["secret"].encode(), body, "sha256").hexdigest()
                headers = {
                    "X-GitHub-Event": event,
                    "X-GitHub-Delivery": _unique("d"),
                    "X-Hub-Signature-256": f"sha256={signature}",
                }
                httpx.post(
                    hook["config"]["url"], content=body, headers=headers, trust_env=False, verify=False
                )


class GiteaHost:
    platform = "gitea"

    def __init__(self, gitea, http, mirrors):
        self.url, self.bot, self.token = gitea.url, gitea.user, gitea.token
        self._http, self._mirrors, self._admin = http, mirrors, (gitea.user, gitea.password)
        self._admin_token, self._token_paths = gitea.token, {}
        for login in ("person", "stranger"):
            account = {"username": login, "email": f"{login}@example.invalid", "must_change_password": False}
            self.api("POST", "/admin/users", json=account | {"password": secrets.token_hex()})
        self.token, self.person_token = self.new_token(), self.new_token("person")

    def api(self, method, path, by=None, check=True, **options):
        headers = {"Authorization": f"token {self._admin_token}"} | ({"Sudo": by} if by else {})
        reply = self._http.request(method, path, headers=headers, **options)
        assert reply.is_success or not check, f"{method} {path}: {reply.status_code} {reply.text}"
        return reply

    def new_token(self, login=None):
        """With no more rights than the docs ask for."""
        path, wish = (
            f"/users/{login or self.bot}/tokens",
            {"name": _unique("t"), "scopes": ["write:repository", "write:issue"]},
        )
        made = self.api("POST", path, json=wish, auth=self._admin).json()
        self._token_paths[made["sha1"]] = f"{path}/{made['id']}"
        return made["sha1"]

    def revoke(self, token):
        self.api("DELETE", self._token_paths.pop(token), auth=self._admin)

    def create_repo(self, files=None, default_branch="main"):
        name = _unique("repo")
        self.api(
            "POST", "/user/repos", json={"name": name, "private": True, "default_branch": default_branch}
        )
        repo = GiteaRepo(self, name, Bare(self._mirrors / name, default_branch))
        repo.api("PUT", "/collaborators/person", json={"permission": "write"})
        repo.commit(default_branch, files or FIRST_FILES, "Begin")
        until(lambda: not repo.api("GET", "").json()["empty"], "Gitea to notice the first push")
        return repo


class GiteaRepo(Repo):
    def __init__(self, host, name, git):
        super().__init__(host, name, git)
        self._remote = self.url.replace("://", f"://person:{host.person_token}@")
        self._path = f"/repos/{self.full_name}"

    def api(self, method, path, **options):
        return self._host.api(method, self._path + path, **options)

    def pulls(self):
        """Oldest first."""
        found = []
        for number in count(1):
            page = self.api("GET", "/pulls", params={"state": "all", "limit": 50, "page": number}).json()
            found += map(_seen_on_gitea, page)
            if len(page) < 50:
                break
        return sorted(found)

    def open_pull(self, branch, title, from_fork=False, by="person"):
        if from_fork:
            self.api("POST", "/forks", by="person", json={})
        wish = {
            "head": f"person:{branch}" if from_fork else branch,
            "base": self.default_branch,
            "title": title,
        }
        return self.api("POST", "/pulls", by=by, json=wish).json()["number"]

    def open_issue(self, title, body="", by="person"):
        self._let_in(by)
        return self.api("POST", "/issues", by=by, json={"title": title, "body": body}).json()["number"]

    def label(self, number, name, by="person"):
        if name not in [label["name"] for label in self.api("GET", "/labels").json()]:
            self.api("POST", "/labels", json={"name": name, "color": "ffffff"})
        if by == "stranger":  # as an issue template would let them
            self.api("PUT", "/collaborators/stranger", json={"permission": "write"})
        self.api("POST", f"/issues/{number}/labels", by=by, json={"labels": [name]})
        self._let_in(by)

    def edit_issue(self, number, **fields):
        self.api("PATCH", f"/issues/{number}", by="person", json=fields)

    def comment(self, number, text, by="person"):
        self._let_in(by)
        self.api("POST", f"/issues/{number}/comments", by=by, json={"body": text})

    def issue(self, number):
        issue, talk = (self.api("GET", f"/issues/{number}{part}").json() for part in ("", "/comments"))
        labels = [label["name"] for label in issue["labels"]]
        return SeenIssue(issue["state"], labels, [each["body"] for each in talk])

    def _let_in(self, login):
        if login == "stranger":
            self.api("PUT", "/collaborators/stranger", json={"permission": "read"})

    def set_check(self, sha, name, state, says=None):
        self.api("POST", f"/statuses/{sha}", json={"context": name, "state": state, "description": says})

    def protect(self, *, approvals=0, up_to_date=False):
        rule = {"rule_name": self.default_branch, "enable_push": True, "block_admin_merge_override": True}
        demands = {"required_approvals": approvals, "block_on_outdated_branch": up_to_date}
        self.api("POST", "/branch_protections", json=rule | demands)

    def allow_only(self, method):
        switches = {"allow_squash_merge": "squash", "allow_merge_commits": "merge", "allow_rebase": "rebase"}
        wish = {switch: each == method for switch, each in switches.items()}
        self.api("PATCH", "", json=wish | {"has_pull_requests": True, "default_merge_style": method})

    def webhooks(self):
        return [hook["config"]["url"] for hook in self.api("GET", "/hooks").json()]

    def review(self, number, verdict, body="", by="person", comments=()):
        self._let_in(by)
        event = {"approve": "APPROVED", "request_changes": "REQUEST_CHANGES", "comment": "COMMENT"}[verdict]
        inline = [{"path": path, "new_position": line, "body": text} for path, line, text in comments]
        review = {"event": event, "body": body, "comments": inline}
        return self.api("POST", f"/pulls/{number}/reviews", by=by, json=review).json()["id"]

    def reviews(self, number):
        path = f"/pulls/{number}/reviews"
        return [
            _with_comments(review, self.api("GET", f"{path}/{review['id']}/comments").json(), "position")
            for review in self.api("GET", path).json()
        ]

    def dismiss(self, number, review_id):
        self.api("POST", f"/pulls/{number}/reviews/{review_id}/dismissals", json={"message": "Outdated"})

    def retarget(self, number, base):
        self.api("PATCH", f"/pulls/{number}", by="person", json={"base": base})

    def merge(self, number):
        def merged():  # Gitea refuses while it is still checking for conflicts
            path = f"/pulls/{number}/merge"
            return self.api("POST", path, by="person", json={"Do": "merge"}, check=False).is_success

        until(merged, f"Gitea to merge #{number}")

    def close(self, number):
        self.api("PATCH", f"/pulls/{number}", by="person", json={"state": "closed"})

    def rename(self):
        """`url` and `full_name` keep the old name."""
        self._path = "/repos/" + self.api("PATCH", "", json={"name": _unique("renamed")}).json()["full_name"]

    def _current(self):
        self._git.git("fetch", "--quiet", "--prune", self._remote, "+refs/*:refs/*")
        return self._git

    def _publish(self, branch, sha):
        self._git.git("push", "--quiet", self._remote, f"{sha}:refs/heads/{branch}")
        self._git.move(branch, sha)


def _seen_on_gitea(pull):
    head, state = pull["head"], "merged" if pull["merged"] else pull["state"]
    base = pull["base"]["ref"]
    return SeenPull(
        pull["number"], head["label"], base, pull["title"], pull["body"], state, head["sha"], pull["draft"]
    )


def _with_comments(review, comments, line):
    return "\n".join([review["body"], *(f"{each['path']}:{each[line]} {each['body']}" for each in comments)])


def _unique(prefix):
    return f"{prefix}-{secrets.token_hex(4)}"

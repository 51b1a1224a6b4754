"""What surrounds the endpoints: tokens, quota, ETags, redirects, injected faults, and git over HTTP."""

import asyncio
import base64
import hashlib
import re
import secrets
import subprocess
import threading
import time
import traceback
from collections import Counter
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import partial

import msgspec
from aiohttp import web

from tests.support.fake_github import issues  # noqa: F401 - it adds its routes
from tests.support.fake_github.apps import App
from tests.support.fake_github.bare import ENVIRONMENT, Bare
from tests.support.fake_github.routes import REPO, ROUTES, Call
from tests.support.fake_github.state import Refused, Repo

API = "/api/v3"
QUOTA = 5000
REAL_PAGE_CAP = 100


@dataclass
class Request:
    method: str
    path: str
    token: str | None
    body: dict | None = None
    status: int | None = None
    """None if the answer was lost."""
    began: float = field(default_factory=time.time)
    ended: float = 0


@dataclass
class Fault:
    method: str
    path_pattern: str
    times: float
    refusal: Refused | None
    """None does the work and loses the answer."""


class FakeGitHub:
    def __init__(self, folder, description):
        self.description = description
        self.url = None
        self.page_cap = 3
        self.requests = []
        self.quota_used = Counter()  # by token
        self.lock = threading.RLock()  # for changes that come from a test's thread
        self._folder, self._apps = folder, []
        self._logins, self._repos, self._faults, self._violations = {}, {}, [], []

    def new_token(self, login):
        self._logins[token := f"ghp_{secrets.token_hex(18)}"] = login
        return token

    def new_app(self, *installed_on):
        self._apps.append(app := App(list(installed_on)))
        return app

    def revoke(self, token):
        del self._logins[token]

    def create_repo(self, owner, name, default_branch):
        repo = self._repos[owner, name] = Repo(
            owner, name, Bare(self._folder / f"{name}.git", default_branch)
        )
        return repo

    def rename(self, repo, owner, name):
        repo.owner, repo.name, self._repos[owner, name] = owner, name, repo

    def fail(self, method, path_pattern, status=502, message="Server Error", *, headers=None, times=1):
        """Refuse the next requests, to the API or to git, whose path holds the regular expression."""
        self._faults.append(Fault(method, path_pattern, times, Refused(status, message, headers)))

    def lose_answer(self, method, path_pattern, *, times=1):
        self._faults.append(Fault(method, path_pattern, times, None))

    def exhaust_quota(self, token):
        self.quota_used[token] = QUOTA

    def verify(self):
        """Fail if the fake has crashed, or an exchange broke GitHub's description, since the last call."""
        found, self._violations = self._violations, []
        assert not found, "\n".join(found)

    @asynccontextmanager
    async def serving(self):
        app = web.Application(middlewares=[self._around], client_max_size=1 << 30)
        for method, template, status, handler in ROUTES:
            endpoint = partial(self._api, method, template, status, handler)
            app.router.add_route(method, API + template, endpoint)
            if template.startswith(REPO):
                app.router.add_route(method, API + template.replace(REPO, "/repositories/{id}"), endpoint)
        app.router.add_route("GET", "/_storage/{job}", self._stored_log)
        app.router.add_route("POST", "/{owner}/{repo}/info/lfs/objects/batch", self._git)  # to refuse
        app.router.add_route("*", "/{owner}/{repo}/{service:info/refs|git-(upload|receive)-pack}", self._git)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        await runner.setup()
        try:
            await web.TCPSite(runner, "127.0.0.1", 0).start()
            self.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
            yield self
        finally:
            await runner.cleanup()

    @web.middleware
    async def _around(self, request, handler):
        self.requests.append(seen := Request(request.method, request.path, _token(request)))
        fault = self._next_fault(seen)
        try:
            response = await handler(request, seen, fault and fault.refusal)
        except Exception:
            self._violations.append(f"{request.method} {request.path}: {traceback.format_exc()}")
            response = web.Response(status=500)
        seen.ended = time.time()
        if fault and not fault.refusal:
            request.transport.abort()
        else:
            seen.status = response.status
        return response

    def _next_fault(self, seen):
        for fault in self._faults:
            if fault.times and fault.method == seen.method and re.search(fault.path_pattern, seen.path):
                fault.times -= 1
                return fault
        return None

    async def _api(self, method, template, status, handler, request, seen, refusal):
        seen.body = await request.json() if request.can_read_body else None
        asked = (request.path, request.match_info, dict(request.query), seen.body)
        call = Call(self.url, *asked, self.page_cap, self.description.whole)
        self.description.check_request(method, template, call.query, call.body)
        try:
            if refusal:
                raise refusal
            if "installation" in template:
                call.app = self._signer(request)
            else:
                call.login = self._admit(seen.token, request)
            call.repo = self._find_repo(request) if template.startswith(REPO) else None
            with self.lock:
                facts, headers = handler(call), call.reply_headers
        except Refused as refused:
            status, facts, headers = refused.status, refused.body, refused.headers
        answer = self.description.answer(method, template, status, facts)
        body = None if answer is None else msgspec.json.encode(answer)
        if (method, status) == ("GET", 200):
            headers["ETag"] = self._etag(seen.token, body, headers)
            if request.headers.get("If-None-Match") == headers["ETag"]:
                status, body, headers = 304, None, {"ETag": headers["ETag"]}
        headers = self._charge(seen.token, status) | headers
        return web.Response(status=status, body=body, headers=headers, content_type="application/json")

    async def _stored_log(self, request, seen, refusal):
        if seen.token:
            return web.Response(status=400, text="The storage host takes no Authorization header.")
        job = int(request.match_info["job"])
        log = next(repo.logs[job] for repo in self._repos.values() if job in repo.logs)
        await (response := web.StreamResponse()).prepare(request)
        for start in range(0, len(log), 1 << 16):  # in pieces, as a test weighs this process's memory
            await response.write(log[start : start + (1 << 16)])
        return response

    def _signer(self, request):
        for app in self._apps:
            if app.signed(request.headers["Authorization"].removeprefix("Bearer ")):
                return app
        raise Refused(401, "A JSON web token could not be decoded")

    def _login(self, token, request):
        name = request.match_info.get("repo", "").removesuffix(".git")
        return "optio[bot]" if any(app.admits(token, name) for app in self._apps) else self._logins.get(token)

    def _admit(self, token, request):
        if not (login := self._login(token, request)):
            raise Refused(401, "Bad credentials")
        if self.quota_used[token] >= QUOTA:
            raise Refused(403, "API rate limit exceeded for user ID 1.")
        return login

    def _find_repo(self, request):
        parts = request.match_info
        if "id" in parts:
            return next(repo for repo in self._repos.values() if repo.id == int(parts["id"]))
        if not (repo := self._repos.get(name := (parts["owner"].lower(), parts["repo"].lower()))):
            raise Refused(404, "Not Found")
        if name != (repo.owner, repo.name):
            rest = request.path_qs.removeprefix(API + REPO.format_map(parts))
            location = {"Location": f"{self.url}{API}/repositories/{repo.id}{rest}"}
            raise Refused(301 if request.method == "GET" else 307, "Moved Permanently", location)
        return repo

    def _etag(self, token, body, headers):
        # GitHub's ignores the link to the next page. A page cut short by our small cap does not look full.
        link = headers.get("Link") if self.page_cap < REAL_PAGE_CAP else None
        return f'W/"{hashlib.sha256(f"{token}{link}".encode() + body).hexdigest()}"'

    def _charge(self, token, status):
        if status != 304:
            self.quota_used[token] += 1
        return {
            "X-RateLimit-Limit": str(QUOTA),
            "X-RateLimit-Remaining": str(max(0, QUOTA - self.quota_used[token])),
            "X-RateLimit-Reset": str(int(time.time()) + 3000),
        }

    async def _git(self, request, seen, refusal):
        parts, body = request.match_info, await request.read()
        if refusal:
            return web.json_response(refusal.body, status=refusal.status, headers=refusal.headers)
        if not (login := self._login(seen.token, request)):
            challenge = {"WWW-Authenticate": 'Basic realm="GitHub"'}
            return web.Response(status=401, headers=challenge, text="Invalid username or token.")
        if not (
            repo := self._repos.get((parts["owner"].lower(), parts["repo"].lower().removesuffix(".git")))
        ):
            return web.Response(status=404, text="Repository not found.")
        environment = ENVIRONMENT | {
            "GIT_PROJECT_ROOT": str(repo.git.path),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": request.headers.get("Git-Protocol", ""),
            "PATH_INFO": f"/{parts['service']}",
            "QUERY_STRING": request.query_string,
            "REQUEST_METHOD": request.method,
            "CONTENT_TYPE": request.content_type,
            "REMOTE_USER": login,
        }
        done = await asyncio.to_thread(
            subprocess.run, ["git", "http-backend"], input=body, env=environment, capture_output=True
        )
        head, _, output = done.stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return web.Response(status=int(headers.pop("Status", "200")[:3]), headers=headers, body=output)


def _token(request):
    scheme, _, value = request.headers.get("Authorization", "").partition(" ")
    return base64.b64decode(value).decode().partition(":")[2] if scheme.lower() == "basic" else value or None

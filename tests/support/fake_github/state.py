"""What the fake knows about a repo, and GitHub's rules for changing it."""

import itertools
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache

next_id = itertools.count(1000).__next__


class Refused(Exception):
    def __init__(self, status, message, headers=None, **more):
        self.status, self.headers = status, headers or {}
        self.body = {"message": message, "documentation_url": "https://docs.github.com/rest", **more}


def invalid(**error):
    return Refused(422, "Validation Failed", errors=[{"resource": "PullRequest", "code": "custom", **error}])


def now():
    return f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"


@dataclass(kw_only=True)
class Thread:
    """What issues and pull requests share."""

    labels: list = field(default_factory=list)
    talk: list = field(default_factory=list)
    events: list = field(default_factory=list)
    created_at: str = field(default_factory=now)
    updated_at: str = field(default_factory=now)

    def change(self, **fields):
        vars(self).update(fields, updated_at=now())

    def say(self, author, text):
        self.change(talk=[*self.talk, {"id": next_id(), "user": {"login": author}, "body": text}])
        return self.talk[-1]

    def label(self, actor, name):
        if name not in self.labels:
            self.change(labels=[*self.labels, name], events=[*self.events, ("labeled", actor, name)])


@dataclass
class Issue(Thread):
    number: int
    author: str
    title: str
    body: str
    state: str = "open"


@dataclass
class Pull(Thread):
    number: int
    author: str
    branch: str
    base: str
    title: str
    body: str
    draft: bool
    head_sha: str
    """As last shown, which may be behind the branch."""
    state: str = "open"
    from_fork: bool = False
    held_as: str | None = None
    """A `mergeable_state` that branch protection imposes, such as `behind` or `blocked`."""
    reviews: list = field(default_factory=list)
    comments: list = field(default_factory=list)
    stale_reads: int = 0
    tested: tuple | None = None
    """The base and head that the background job last tried to merge."""


@dataclass
class Suite:
    id: int
    sha: str
    workflow: str
    event: str
    app: str
    outcome: str | None
    """A status or a conclusion. None follows the runs."""
    runs: dict = field(default_factory=dict)
    """Each job's id and outcome, by name."""


class Repo:
    def __init__(self, owner, name, git):
        self.id, self.owner, self.name, self.git = next_id(), owner, name, git
        self.pulls, self.suites = [], []
        self.numbered, self.labels = [], []  # issues and pull requests share one count
        self.statuses = {}  # by commit, then by context
        self.permissions = {owner: "admin"}
        self.head_lag = 1  # reads of a pull request that still show its old head after a push
        self.supports_drafts = True
        self.logs, self.annotations = {}, {}  # by check run
        self.hooks = {}
        self.methods = {"squash", "merge", "rebase"}
        self.rules = []  # of rulesets, on every branch
        self.protection = {}  # the classic kind
        self._merged_tree = cache(git.merged_tree)

    def add_suite(
        self, sha, jobs, *, workflow="CI", event="pull_request", app="github-actions", outcome=None
    ):
        runs = {name: (next_id(), result) for name, result in jobs.items()}
        self.suites.append(suite := Suite(next_id(), sha, workflow, event, app, outcome, runs))
        return suite

    def set_status(self, sha, context, state):
        self.statuses.setdefault(sha, {})[context.lower()] = {"context": context, "state": state}

    def add_review(self, number, author, state, body="", comments=()):
        pull = self.pull(number)
        user = author and {"login": author}
        review = {
            "id": next_id(),
            "user": user,
            "state": state,
            "body": body,
            "commit_id": self.true_head(pull),
        }
        pull.comments += [
            {"pull_request_review_id": review["id"], "user": user, "path": path, "line": line, "body": text}
            for path, line, text in comments
        ]
        pull.reviews.append(review)
        return review

    def pull(self, number):
        if not 0 < number <= len(self.numbered) or not isinstance(self.numbered[number - 1], Pull):
            raise Refused(404, "Not Found")
        return self.numbered[number - 1]

    def open_issue(self, author, title, body):
        self.numbered.append(issue := Issue(len(self.numbered) + 1, author, title, body))
        return issue

    def open_pull(self, author, branch, base, title, body="", draft=False, from_fork=False):
        heads = self.git.heads()
        for side, name in (("head", branch), ("base", base)):
            if name not in heads:
                raise invalid(field=side, code="invalid")
        for name, text, limit in (("title", title, 256), ("body", body, 65_536)):
            if len(text) > limit:
                raise invalid(field=name, message=f"{name} is too long (maximum is {limit} characters)")
        for other in self.pulls:
            if (other.state, other.branch, other.base, other.from_fork) == ("open", branch, base, from_fork):
                raise invalid(message=f"A pull request already exists for {self.owner}:{branch}.")
        if not self.git.log(f"{heads[base]}..{heads[branch]}"):
            raise invalid(message=f"No commits between {base} and {branch}")
        if draft and not self.supports_drafts:
            raise invalid(message="Draft pull requests are not supported in this repository.")
        pull = Pull(len(self.numbered) + 1, author, branch, base, title, body, draft, heads[branch])
        pull.from_fork = from_fork
        self.pulls.append(pull)
        self.numbered.append(pull)
        return pull

    def true_head(self, pull):
        return self.git.heads().get(pull.branch, pull.head_sha) if pull.state == "open" else pull.head_sha

    def look_at(self, pull):
        """One read. Returns `mergeable`, which the first read after any change only starts to work out."""
        if pull.state != "open":
            return None
        heads = self.git.heads()
        if (head := heads.get(pull.branch, pull.head_sha)) != pull.head_sha:
            pull.stale_reads += 1
            if pull.stale_reads > self.head_lag:
                pull.head_sha, pull.stale_reads = head, 0
        previous, pull.tested = pull.tested, (heads[pull.base], pull.head_sha)
        return self._merged_tree(*pull.tested) is not None if previous == pull.tested else None

    def hold(self, pull):
        """The `mergeable_state` that protection imposes, if any."""
        asked = {name: value for rule in self.rules for name, value in rule.get("parameters", {}).items()}
        if asked.get("strict_required_status_checks_policy") and self.git.log(
            f"{pull.head_sha}..{pull.base}"
        ):
            return "behind"
        approvals = sum(review["state"] == "APPROVED" for review in pull.reviews)
        return "blocked" if approvals < asked.get("required_approving_review_count", 0) else pull.held_as

    def update_branch(self, pull, expected_head):
        base, head = self.git.heads()[pull.base], self.true_head(pull)
        if expected_head != head:
            raise Refused(422, "expected head sha didn't match current head ref.")
        if not self.git.log(f"{head}..{base}"):
            raise Refused(422, "There are no new commits on the base branch.")
        if not (tree := self._merged_tree(head, base)):
            raise Refused(422, "merge conflict between base and head")
        self.git.move(pull.branch, self.git.commit_tree(tree, [head, base], f"Merge branch '{pull.base}'"))

    def end(self, pull, state):
        pull.head_sha, pull.state = self.true_head(pull), state

    def merge(self, pull, method, sha=None):
        base, head = self.git.heads()[pull.base], self.true_head(pull)
        if pull.state != "open":
            raise Refused(405, "Pull Request is not mergeable")
        if sha not in (None, head):
            raise Refused(409, "Head branch was modified. Review and try the merge again.")
        if pull.draft:
            raise Refused(405, "Pull Request is still a draft")
        if method not in self.methods:
            raise Refused(405, f"{method.title()} merges are not allowed on this repository.")
        if self.hold(pull):
            raise Refused(405, "Repository rule violations found")
        if not (tree := self._merged_tree(base, head)):
            raise Refused(405, "Pull Request has merge conflicts")
        if method == "rebase":
            merged = self._rebase(base, head)
        else:
            parents = [base] if method == "squash" else [base, head]
            merged = self.git.commit_tree(tree, parents, f"{pull.title} (#{pull.number})")
        self.git.move(pull.base, merged)
        pull.head_sha, pull.state = head, "merged"
        return merged

    def _rebase(self, tip, head):
        for commit in reversed(self.git.log(f"{tip}..{head}")):
            if not (tree := self.git.merged_tree(tip, commit.sha, ancestor=f"{commit.sha}^")):
                raise Refused(405, "This branch can't be rebased")
            author = {"GIT_AUTHOR_NAME": commit.author_name, "GIT_AUTHOR_EMAIL": commit.author_email}
            tip = self.git.commit_tree(tree, [tip], commit.message, **author)
        return tip

"""Setting a repo task's desk: its worktree, and what its agent is told."""

import json
import time

from optio.db import runs, turns
from optio.db.database import Database
from optio.domain.addresses import repo_name
from optio.domain.agents import Purpose
from optio.domain.errors import Curable, Incurable
from optio.domain.prompts import TASK_FILE, RepoAssignment
from optio.domain.repos import merges_automatically
from optio.domain.reviews import review_prompt
from optio.domain.submodules import is_relative
from optio.services.automation import templates
from optio.services.execution import submodules
from optio.services.execution.desk import Desk, Handout
from optio.services.execution.follower import Follower
from optio.services.execution.setup import Needs
from optio.services.pulls import repos, reviews
from optio.services.pulls.hosts import Hosts, Remote
from optio.settings import Settings

_PATIENCE_IN_GAPS = 60


class Worktrees:
    def __init__(self, db: Database, hosts: Hosts, settings: Settings) -> None:
        self._db, self._hosts, self._settings = db, hosts, settings

    async def check_out(self, desk: Desk, follower: Follower) -> Needs:
        run, remote = desk.run, await self._fetched(desk, follower)
        base, branch = run.repo_branch or (await remote.forge.describe()).default_branch, run.branch or ""
        heads = await remote.mirror.heads(base, branch)
        if base not in heads:
            raise Incurable(
                f"{remote.address.url} has no branch {base}. Push that branch and retry, "
                "or make a new task with another repoBranch."
            )
        if run.assessment and heads.get(branch) != run.assessment.head_sha:
            raise Incurable("The pull request has moved on from the commit that was to be reviewed.")
        if not run.repo_branch:
            await runs.amend(self._db, run, repo_branch=base)
        env = {
            "STORE": f"{desk.runner.root}/repo.git",
            "REMOTE": f"{desk.runner.gateway_url}/git/{remote.address.full_name}.git",
            "COMMITS": " ".join(heads.values()),
            "REFSPECS": " ".join(f"+refs/heads/{name}:refs/heads/{name}" for name in heads),
            "BASE": base,
            "BASE_SHA": heads[base],
            "BRANCH": branch,
            "BRANCH_SHA": heads.get(branch, ""),
            "TASK_FILE": TASK_FILE,
        }
        config = {f"{desk.home}/.gitconfig": self._git_config(desk)}
        if (said := await desk.script("fetch", env, files=config, lock="store")).code:
            raise Curable(f"The sandbox could not fetch the repo: {said.text}")
        if (said := await desk.script("checkout", env)).code:
            raise Curable(f"The sandbox could not check out {base}: {said.text}")
        has, served = said.text.splitlines(), []
        if ".gitmodules" in has:
            served = await self._serve_submodules(desk, follower, remote, heads[base])
        return Needs(base, has_script=".optio/setup.sh" in has, has_lfs="lfs" in has, submodules=served)

    async def _fetched(self, desk: Desk, follower: Follower) -> Remote:
        """A host that is unwell is waited for, or a short outage would use up the task's retries."""
        gap_s, began = self._settings.retry_delay_ms / 1000, desk.turn.created_at.timestamp()
        while True:
            try:
                remote = await self._hosts.of(desk.run)
                await remote.mirror.refresh(fresh_since=began)
                return remote
            except Curable as error:
                if time.time() - began > _PATIENCE_IN_GAPS * gap_s:
                    raise
                await follower.pause(
                    "Waiting for the git host, which is not answering.", error.retry_after or gap_s
                )

    async def _serve_submodules(self, desk: Desk, follower: Follower, remote: Remote, base: str) -> list[str]:
        found = await submodules.find(remote, base, fresh_since=desk.turn.created_at)
        for refusal in found.refusals:
            await follower.note(f"A submodule is left out. {refusal}")
        recipe = desk.turn.recipe.model_copy(
            update={"submodules": sorted({name for _, name in found.served})}
        )
        await turns.amend(self._db, desk.turn.id, recipe=recipe)
        rewrites = "".join(
            f'[url "{desk.runner.gateway_url}/git/{name}.git"]\ninsteadOf = {json.dumps(url)}\n'
            for url, name in found.served
            if not is_relative(url)
        )
        await desk.runner.write_file(f"{desk.home}/.config/git/config", rewrites.encode())
        return [url for url, _ in found.served]

    async def handout(self, desk: Desk) -> Handout:
        return await (self._for_review(desk) if desk.run.assessment else self._for_work(desk))

    async def _for_review(self, desk: Desk) -> Handout:
        run = desk.run
        repo = await repos.settings_of(self._db, run)
        template = repo.review_prompt_template or await reviews.default_template(self._db, run.workspace_id)
        values = {
            "PR_NUMBER": run.assessment and run.assessment.pull_number,
            "TASK_FILE": TASK_FILE,
            "TASK_TITLE": run.title.removeprefix("Review: "),
            "REPO_NAME": repo_name(run.repo_url or ""),
            "BASE_BRANCH": run.repo_branch,
            "TEST_COMMAND": repo.test_command,
        }
        return Handout(
            task=review_prompt(template, values, run.prompt, verdict_file(desk)),
            env={"OPTIO_REVIEW_FILE": verdict_file(desk)},
            files={f"{desk.folder}/{TASK_FILE}": run.prompt},
        )

    async def _for_work(self, desk: Desk) -> Handout:
        run = await runs.get(self._db, desk.run.id)
        repo = await repos.settings_of(self._db, run)
        wrapper = await templates.effective(self._db, run.workspace_id, run.repo_url)
        assignment = RepoAssignment(
            task_id=run.id,
            title=run.title,
            prompt=run.prompt,
            repo_name=repo_name(run.repo_url or ""),
            branch=run.branch or "",
            base_branch=run.repo_branch or "",
            pull_request_file=pull_request_file(desk),
            issue_number=run.ticket_external_id,
            auto_merge=merges_automatically(repo, run.options),
            draft=repo.cautious_mode,
            ci_changes_allowed=repo.allow_ci_changes,
            planning=desk.turn.recipe.purpose is Purpose.PLAN,
        )
        return Handout(
            task=assignment.wrapped(wrapper.template),
            env={"OPTIO_PULL_REQUEST_FILE": assignment.pull_request_file},
            files={f"{desk.folder}/{TASK_FILE}": assignment.task_file()},
        )

    def _git_config(self, desk: Desk) -> str:
        name, email = self._settings.git_author_name, self._settings.git_author_email
        return f"""\
[user]
name = {json.dumps(name, ensure_ascii=False)}
email = {json.dumps(email, ensure_ascii=False)}
[http "{desk.runner.gateway_url}"]
extraHeader = Authorization: Bearer {desk.token}
[pull]
rebase = false
[lfs]
locksverify = false
"""


def verdict_file(desk: Desk) -> str:
    return f"{desk.home}/review.json"


def pull_request_file(desk: Desk) -> str:
    return f"{desk.home}/pull-request.md"

"""What happens between a new desk and its agent: toolchains, submodules, LFS files and set-up commands."""

import json
import os
from dataclasses import asdict, dataclass, field

from optio.domain.agents import LogEntry, LogType
from optio.domain.building import GIT_LFS
from optio.domain.errors import Curable, Incurable
from optio.domain.text import cut
from optio.sandboxes.base import Exit, Job, Sandboxes, TurnStopped
from optio.services.execution.desk import SETUP_STEP, Desk, source
from optio.services.execution.follower import Follower


@dataclass(frozen=True)
class Needs:
    """What a worktree asks for."""

    base: str | None = None
    has_script: bool = False
    has_lfs: bool = False
    submodules: list[str] = field(default_factory=list)
    """The URLs, as .gitmodules has them, that the gateway serves."""

    @property
    def any(self) -> bool:
        return self.has_script or self.has_lfs or bool(self.submodules)


async def set_up(
    sandboxes: Sandboxes, desk: Desk, follower: Follower, needs: Needs, secrets: dict[str, str]
) -> None:
    build = desk.turn.recipe.build
    wanted = filter(None, [[GIT_LFS] * needs.has_lfs, build.packages])
    toolchains = [
        await follower.download(", ".join(packages), sandboxes.toolchain(desk.turn.sandbox_id, packages))
        for packages in wanted
    ]
    plan = {"toolchains": toolchains, "commands": build.setup_commands, "is_resumed": bool(desk.run.feedback)}
    files = {name: source(name) for name in ("setup.py", "leftovers.py")}
    files["plan.json"] = json.dumps(plan | asdict(needs))
    job = Job(
        argv=["python3", "-IS", f"{desk.setup_folder}/setup.py"],
        cwd=desk.folder,
        timeout_s=desk.script_timeout_s,
        env={name: secrets[name] for name in desk.turn.recipe.secrets} | desk.env,
        files=desk.files | {f"{desk.setup_folder}/{name}": text for name, text in files.items()},
    )
    await desk.runner.start(desk.turn.id, SETUP_STEP, job)
    await _judge(desk, await follower.follow(SETUP_STEP, lambda line, _: [LogEntry(LogType.INFO, line)]))


async def _judge(desk: Desk, ending: Exit) -> None:
    if ending.stopped:
        raise TurnStopped
    if ending.timed_out:
        raise Incurable(
            f"Set-up was ended after {desk.script_timeout_s:.0f} s. Raise OPTIO_REPO_INIT_TIMEOUT_MS."
        )
    if ending.code:
        said = await desk.runner.read_file(f"{desk.setup_folder}/failure", 1 << 20)
        message = (said or b"Set-up failed. See the task's log.").decode(errors="replace")
        raise (Curable if ending.code == os.EX_TEMPFAIL else Incurable)(cut(desk.redact(message), 1000))

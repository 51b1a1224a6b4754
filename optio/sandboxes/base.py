"""What Optio needs of a sandbox, and of the runner that is its main process."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol
from uuid import UUID

from optio.domain.errors import Curable, OptioError
from optio.domain.sandboxes import DEFAULT_SPEC, SandboxSpec
from optio.programs import NpmProgram


class SandboxLost(OptioError):
    """The sandbox is confirmed dead, with every process in it. The message says how, where that is known."""


class RunnerUnreachable(Curable):
    """The connection failed, and the sandbox may well be alive."""


class TurnStopped(OptioError):
    """The turn was stopped, so it can start nothing more."""


@dataclass(frozen=True)
class Job:
    """One process of a turn, with everything that it starts."""

    argv: Sequence[str]
    cwd: str
    """Made if it is missing."""
    timeout_s: float
    """The runner ends the job after this long, even if Optio never returns."""
    env: Mapping[str, str] = field(default_factory=dict)
    """Added to `Runner.env`."""
    stdin: str = ""
    files: Mapping[str, str] = field(default_factory=dict)
    """Path to text. Written, with their folders, just before the job starts."""
    listens: bool = False
    """Its stdin stays open for `Runner.tell`."""
    merge_stderr: bool = True
    """Otherwise only the end of stderr is kept, in `Exit.stderr`."""
    lock: str | None = None
    """Jobs of one sandbox that name the same lock run one after the other."""
    despite_stop: bool = False
    """Starts and runs on even though its turn was stopped: for saving the turn's work."""


@dataclass(frozen=True)
class Exit:
    """How a job ended. By now every process that it started is gone."""

    code: int
    """As a shell reports it: 127 if the program cannot be run, 128 + N for signal N."""
    stopped: bool = False
    timed_out: bool = False
    flooded: bool = False
    """It was ended for printing more than a spool may hold."""
    out_of_memory: bool = False
    """The kernel killed it at the sandbox's memory limit. Where that kills the whole sandbox, it is lost."""
    stderr: str = ""


@dataclass(frozen=True)
class Output:
    data: bytes
    exit: Exit | None
    """Set only when the job has ended and `data` reaches the end of its output."""


class Runner(Protocol):
    """A disposable connection to a sandbox. Calls may overlap, and any may raise `RunnerUnreachable`."""

    @property
    def root(self) -> str:
        """The writable folder, as the sandbox sees it. Paths in calls are absolute and lie below it."""

    @property
    def env(self) -> Mapping[str, str]:
        """What every job starts with: PATH, locale and certificates."""

    @property
    def gateway_url(self) -> str:
        """Where processes in the sandbox find the gateway, for as long as the sandbox lives."""

    @property
    def proxy_url(self) -> str | None:
        """Where they find the way to the outside network, if the sandbox has no route of its own."""

    async def start(self, turn: UUID, step: str, job: Job) -> None:
        """Start the job, unless this step of this turn was started before. Else raises `TurnStopped`."""

    async def read(self, turn: UUID, step: str, offset: int) -> Output | None:
        """A bounded piece of output from `offset`, waiting until there is some or the job has ended.

        None if the step was never started, or its turn was removed.
        """

    async def tell(self, turn: UUID, step: str, key: str, text: str) -> None:
        """Add to a listening job's stdin, once for each key. No text closes it, and then more is dropped."""

    async def stop(self, turn: UUID) -> None:
        """Return once every process of the turn is gone. A turn may be stopped before it starts."""

    async def remove(self, turn: UUID, folders: Sequence[str]) -> None:
        """Stop the turn for good, and delete its spools and these folders. A repeat deletes nothing."""

    async def write_file(self, path: str, data: bytes) -> None: ...

    async def read_file(self, path: str, limit: int) -> bytes | None:
        """None if there is no regular file there. Raises `TooLarge` past `limit` bytes."""


class Sandboxes(Protocol):
    """One kind of sandbox. Sandboxes outlive the process that made them, and any worker may reach them."""

    async def check(self) -> None:
        """Raise `CannotStart`, naming the ways out, if this kind of sandbox cannot work here."""

    async def create(self, sandbox: UUID, spec: SandboxSpec = DEFAULT_SPEC) -> None:
        """Return once it is ready. Repeated or simultaneous calls make one, and never revive a dead one.

        Raises `Incurable` or `Curable` if it cannot be made, and `SandboxLost` if it has died.
        """

    async def connect(self, sandbox: UUID) -> Runner:
        """This process's connection to it, opened anew if it broke. Raises `SandboxLost`."""

    async def locate(self, sandbox: UUID, program: NpmProgram) -> str:
        """The program's path inside the sandbox, fetching it first if need be."""

    async def toolchain(self, sandbox: UUID, packages: Sequence[str]) -> str:
        """The prefix inside the sandbox that holds these conda-forge packages, fetching them if need be."""

    async def destroy(self, sandbox: UUID) -> None:
        """Return once its processes and files are gone. It need not exist."""

    async def existing(self) -> set[UUID]:
        """Every sandbox of this install that has left a trace, dead or alive."""

    async def close(self) -> None:
        """Drop the connections. The sandboxes run on."""

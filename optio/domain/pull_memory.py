"""What is kept between looks at a pull request, and what its agent was told of it."""

from datetime import datetime

from pydantic import Field

from optio.domain.values import Record


class Briefing(Record):
    """What the agent's next turn is told. It counts as handled once that turn's work is pushed."""

    text: str
    about: list[str]
    heard: dict[str, int]


class Memory(Record):
    """What earlier looks saw. One look cannot tell "no CI" from "no checks yet"."""

    head_sha: str
    """The commit that was pushed, or the head that was seen since."""
    head_since: datetime
    head_seen: bool = False
    base_sha: str = ""
    base_moved_at: datetime | None = None
    picture: str = ""
    """The checks' states, and whether there is a conflict. A merge waits until it stops changing."""
    picture_since: datetime
    handled: dict[str, list[str]] = Field(default_factory=dict)
    """By commit, the keys of the trouble for which the agent has had a turn."""
    heard: dict[str, int] = Field(default_factory=dict)
    """By reviewer, the last review that the agent was given."""
    briefing: Briefing | None = None
    resumes: int = 0
    """Automatic ones, since a person last stepped in."""

    def has_handled(self, key: str) -> bool:
        return key in self.handled.get(self.head_sha, ())


def pushed(head_sha: str, now: datetime, earlier: Memory | None = None) -> Memory:
    """After a turn, whether or not it made a commit."""
    if earlier and (given := earlier.briefing):
        about = [*earlier.handled.get(earlier.head_sha, ()), *given.about]
        done = {"handled": earlier.handled | {earlier.head_sha: about}, "heard": earlier.heard | given.heard}
        earlier = earlier.model_copy(update=done)
    return at_head(head_sha, now, earlier)


def at_head(head_sha: str, now: datetime, earlier: Memory | None) -> Memory:
    kept = earlier.model_dump(include={"handled", "heard", "resumes"}) if earlier else {}
    return Memory(head_sha=head_sha, head_since=now, picture_since=now, **kept)


def after_a_person(memory: Memory | None) -> Memory | None:
    return memory and memory.model_copy(update={"resumes": 0})


def briefed(prompt: str | None, memory: Memory | None) -> str | None:
    """What a person who resumes or retries a task has to say, and then what its pull request needs."""
    if not (memory and memory.briefing):
        return prompt
    return f"{prompt}\n\n{memory.briefing.text}" if prompt else memory.briefing.text

"""What a pod's status means, in words for its user."""

import os
import re

from pydantic import AliasPath, Field

from optio.domain.values import Record
from optio.sandboxes.kubernetes.manifest import CONTAINER

GONE = "The pod was deleted, or went with its node."

_CANNOT_PULL = {"ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName"}
# The kubelet pulls again after a rate limit or a registry's hiccup. An older one's back-off gives no cause.
_MAY_PULL_LATER = re.compile(
    r"pull QPS exceeded|toomanyrequests|Too Many Requests|: 50[0234] [A-Z]"
    r"|connection reset|unexpected EOF|TLS handshake timeout"
    r'|^Back-off pulling image "[^"]*"$'
)
_CANNOT_EXECUTE = {"StartError", "ContainerCannotRun"}


class _Remark(Record):
    reason: str = ""
    message: str = ""


class _Condition(_Remark):
    type: str
    status: str


class _Termination(_Remark):
    exit_code: int


class _Container(Record):
    name: str
    running: object = Field(None, validation_alias=AliasPath("state", "running"))
    waiting: _Remark = Field(_Remark(), validation_alias=AliasPath("state", "waiting"))
    terminated: _Termination | None = Field(None, validation_alias=AliasPath("state", "terminated"))


class _Status(_Remark):
    phase: str = ""
    conditions: tuple[_Condition, ...] = ()
    container_statuses: tuple[_Container, ...] = ()


class Pod(Record):
    deleted_at: str | None = Field(None, validation_alias=AliasPath("metadata", "deletionTimestamp"))
    node: str | None = Field(None, validation_alias=AliasPath("spec", "nodeName"))
    status: _Status

    @property
    def is_running(self) -> bool:
        return self._container.running is not None

    @property
    def delay(self) -> str:
        """Why it does not run yet."""
        if refusal := self._condition("PodScheduled", "False"):
            return refusal.message
        return self._container.waiting.message or self._container.waiting.reason or "no reason was given."

    @property
    def flaw(self) -> str | None:
        """Why no pod like it can ever run."""
        waiting, end = self._container.waiting, self._container.terminated
        if waiting.reason in _CANNOT_PULL and not _MAY_PULL_LATER.search(waiting.message):
            cure = "Check its name, OPTIO_IMAGE_PULL_POLICY and OPTIO_IMAGE_PULL_SECRETS."
            return f"it cannot be pulled ({waiting.message or waiting.reason}). {cure}"
        if waiting.reason == "CreateContainerConfigError":
            return waiting.message
        if end and end.reason in _CANNOT_EXECUTE and "python3" in end.message:
            return "it lacks python3. Use an image with Python and git."
        if end and end.exit_code == os.EX_CONFIG:
            return f"{end.message.strip()}. Use an image with Python and git."
        return None

    @property
    def death(self) -> str | None:
        """How it ended. None until its node has confirmed that."""
        end = self._container.terminated
        if not end and self.status.phase not in ("Failed", "Succeeded"):
            return None
        if self.status.reason == "Evicted":
            return f"The pod was evicted: {self.status.message}"
        if disruption := self._condition("DisruptionTarget", "True"):
            return f"The pod was evicted: {disruption.message or disruption.reason}"
        if self.deleted_at:
            return GONE
        if end and end.reason == "OOMKilled":
            return "The pod ran out of memory and was killed. Raise its memoryLimit."
        if end:
            return f"The pod died with exit code {end.exit_code}. {end.message[-1000:]}".strip()
        return f"The pod failed: {self.status.message or self.status.reason}"

    @property
    def _container(self) -> _Container:
        ours = (container for container in self.status.container_statuses if container.name == CONTAINER)
        return next(ours, _Container(name=CONTAINER))  # a cluster may inject others

    def _condition(self, kind: str, status: str) -> _Condition | None:
        return next((c for c in self.status.conditions if (c.type, c.status) == (kind, status)), None)

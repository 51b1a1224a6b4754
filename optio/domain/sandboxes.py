"""What a repo or a definition asks of its sandboxes."""

import re
from decimal import Decimal
from typing import Annotated, Literal, Self
from uuid import UUID

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from optio.domain.egress import HostPattern
from optio.domain.errors import Invalid
from optio.domain.values import AnyCase, Record

_CORES = {"": Decimal(1), "m": Decimal("0.001")}
_BYTES = {"": 1, "k": 10**3, "M": 10**6, "G": 10**9, "T": 10**12} | {
    "Ki": 1 << 10,
    "Mi": 1 << 20,
    "Gi": 1 << 30,
    "Ti": 1 << 40,
}
_QUANTITY = re.compile(r"([0-9]{0,15}\.?[0-9]{1,3})([A-Za-z]*)")
_LEAST_MEMORY = 32 << 20  # the runner's own need, which also catches a forgotten unit


def _cores(text: str) -> Decimal:
    if (parts := _QUANTITY.fullmatch(text)) and parts[2] in _CORES and Decimal(parts[1]):
        return Decimal(parts[1]) * _CORES[parts[2]]
    raise Invalid("must be a number of cores, such as 2, 0.5 or 500m")


def _bytes(text: str) -> Decimal:
    parts = _QUANTITY.fullmatch(text)
    if parts and (size := Decimal(parts[1]) * _BYTES.get(parts[2], 0)) >= _LEAST_MEMORY:
        return size
    raise Invalid("must be a size of at least 32Mi, such as 512Mi or 4Gi")


_AsTyped = BeforeValidator(lambda value: None if value is None else str(value).strip() or None)
Image = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.:/@-]{0,499}$")]
Cpu = Annotated[str, AfterValidator(lambda text: _cores(text) and text)]
Memory = Annotated[str, AfterValidator(lambda text: _bytes(text) and text)]


class SandboxSpec(Record):
    """Only pods heed the image and resources. With nothing set, a sandbox is of the default kind."""

    image: Annotated[Image | None, _AsTyped] = None
    """Any image with Python and git."""
    cpu_request: Annotated[Cpu | None, _AsTyped] = None
    cpu_limit: Annotated[Cpu | None, _AsTyped] = None
    memory_request: Annotated[Memory | None, _AsTyped] = None
    memory_limit: Annotated[Memory | None, _AsTyped] = None
    network_policy: Annotated[Literal["unrestricted", "restricted"], AnyCase] = "unrestricted"
    """A restricted sandbox reaches only the gateway and `allowedHosts`."""
    allowed_hosts: Annotated[list[HostPattern], Field(max_length=500)] = Field(default_factory=list)
    """Names such as `pypi.org` or `*.example.com`."""

    @property
    def is_restricted(self) -> bool:
        return self.network_policy == "restricted"

    @model_validator(mode="after")
    def _hosts_restrict(self) -> Self:
        if self.allowed_hosts and not self.is_restricted:
            raise Invalid(
                "allowedHosts limits nothing unless networkPolicy is `restricted`. Set both or neither."
            )
        return self

    @model_validator(mode="after")
    def _requests_fit_limits(self) -> Self:
        for name, amount, request, limit in (
            ("cpu", _cores, self.cpu_request, self.cpu_limit),
            ("memory", _bytes, self.memory_request, self.memory_limit),
        ):
            if request and limit and amount(request) > amount(limit):
                raise Invalid(f"{name}Request ({request}) is above {name}Limit ({limit}).")
        return self


DEFAULT_SPEC = SandboxSpec()


def pod_name(sandbox: UUID) -> str:
    return f"optio-{sandbox}"

"""Where agents run."""

from collections.abc import Callable

from optio.programs import Programs
from optio.sandboxes.base import Sandboxes
from optio.sandboxes.local import BareSandboxes, LocalSandboxes
from optio.settings import Runtime, Settings

_KINDS: dict[Runtime, Callable[[Settings, Programs], Sandboxes]] = {
    "local": LocalSandboxes,
    "none": BareSandboxes,
}


def open_sandboxes(settings: Settings, programs: Programs) -> Sandboxes:
    return _KINDS[settings.runtime](settings, programs)

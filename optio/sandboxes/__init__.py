"""Where agents run."""

from uuid import UUID

from optio.programs import Programs
from optio.sandboxes.base import Sandboxes
from optio.sandboxes.local import BareSandboxes, LocalSandboxes
from optio.settings import Settings

_NO_INSTALL = UUID(int=0)


def open_sandboxes(settings: Settings, programs: Programs, install_id: UUID = _NO_INSTALL) -> Sandboxes:
    match settings.runtime:
        case "local":
            return LocalSandboxes(settings, programs)
        case "none":
            return BareSandboxes(settings, programs)
        case "kubernetes":
            from optio.sandboxes.kubernetes.pods import PodSandboxes  # its client is slow to load

            return PodSandboxes(settings, programs, install_id)

"""The parts that every process has."""

from uuid import UUID

from optio.db.database import Database
from optio.forges import Forges
from optio.services.hosts import Hosts
from optio.services.secrets import Secrets
from optio.services.vault import Vault
from optio.settings import Settings


class Core:
    def __init__(
        self, settings: Settings, db: Database, vault: Vault, forges: Forges, install_id: UUID
    ) -> None:
        self.install_id = install_id
        self.settings, self.db, self.vault = settings, db, vault
        self.secrets = Secrets(vault)
        self.hosts = Hosts(db, self.secrets, forges, settings)

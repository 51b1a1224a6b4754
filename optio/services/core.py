"""The parts that every process has."""

from uuid import UUID

from optio.db.database import Database
from optio.forges import Forges
from optio.services.accounts.secrets import Secrets
from optio.services.accounts.vault import Vault
from optio.services.pulls.hosts import Hosts
from optio.settings import Settings


class Core:
    def __init__(
        self, settings: Settings, db: Database, vault: Vault, forges: Forges, install_id: UUID
    ) -> None:
        self.install_id = install_id
        self.settings, self.db, self.vault = settings, db, vault
        self.secrets = Secrets(vault)
        self.hosts = Hosts(db, self.secrets, forges, settings)

"""The parts that every process has."""

from optio.db.database import Database
from optio.forges import Forges
from optio.services.hosts import Hosts
from optio.services.secrets import Secrets
from optio.services.vault import Vault
from optio.settings import Settings


class Core:
    def __init__(self, settings: Settings, db: Database, vault: Vault, forges: Forges) -> None:
        self.settings, self.db, self.vault = settings, db, vault
        self.secrets = Secrets(vault)
        self.hosts = Hosts(db, self.secrets, forges, settings)

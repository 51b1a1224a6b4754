"""Writes a migration for what has changed in the tables: `make migration NAME=add_notes`.

Until a release is recorded, it writes the initial one again if no name is given.
"""

import asyncio
import subprocess
import sys
import tempfile
from pathlib import Path

from alembic.autogenerate import produce_migrations, render_python_code
from alembic.migration import MigrationContext
from sqlalchemy.dialects import postgresql

from optio.db import migrations
from optio.db.columns import Stored, TransactionId
from optio.db.tables import Run
from optio.db.tables.tallies import KEEPING_TALLY
from optio.programs import Programs
from optio.server.embedded import run_postgres
from optio.settings import Settings
from tests.upgrade import RELEASES

VERSIONS = Path(migrations.__file__).parent / "versions"
TEMPLATE = '''"""{title}."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import JSONB

from optio.db.columns import TransactionId

revision = "{revision}"
down_revision = {previous!r}


def upgrade() -> None:
{body}
'''


def render_type(kind, item, _):
    if kind != "type":
        return False
    if isinstance(item, Stored | postgresql.JSONB):
        return "JSONB()"
    if isinstance(item, TransactionId):
        return "TransactionId()"
    return f"sa.String({item.length})" if hasattr(item, "enums") else False


def differences(connection):
    """The database's revision, and the lines that take it to the tables."""
    context = MigrationContext.configure(connection)
    operations = produce_migrations(context, Run.metadata).upgrade_ops
    if operations.is_empty():
        return None, []
    code = render_python_code(operations, render_item=render_type)
    return context.get_current_revision(), [line for line in code.splitlines() if "###" not in line]


async def compare(*, migrated):
    with tempfile.TemporaryDirectory() as folder:
        async with run_postgres(Programs(Settings()), Path(folder)) as url:
            if migrated:
                migrations.migrate(url)
            with migrations.engine(url).connect() as connection:
                return differences(connection)


def main(name=None):
    if not name and any(RELEASES.glob("*")):
        sys.exit("The initial migration is released. Name a new one: make migration NAME=add_notes")
    previous, lines = asyncio.run(compare(migrated=bool(name)))
    if not lines:
        sys.exit("The migrations match the tables already.")
    revision = f"{int(previous or 0) + 1:04}"
    if name:
        path, title = VERSIONS / f"{revision}_{name}.py", name.replace("_", " ").capitalize()
    else:
        path, title = VERSIONS / "initial.py", "The initial schema"
        lines.insert(0, '    op.execute("CREATE EXTENSION IF NOT EXISTS pg_trgm")')
        lines += [f'    op.execute("""{statement}""")' for statement in KEEPING_TALLY]
    path.write_text(TEMPLATE.format(title=title, revision=revision, previous=previous, body="\n".join(lines)))
    for tidying in (["check", "--fix-only"], ["format"]):
        subprocess.run([Path(sys.executable).with_name("ruff"), *tidying, "--quiet", path], check=True)
    print(f"Wrote {path}. Read it: a renamed column comes out as one dropped and one added.")


if __name__ == "__main__":
    main(*sys.argv[1:])

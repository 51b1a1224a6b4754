"""Writes the initial migration from the tables: `make migration`."""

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
from optio.db.database import Database
from optio.db.tables import Run
from optio.db.tables.tallies import KEEPING_TALLY
from optio.programs import Programs
from optio.server.embedded import run_postgres
from optio.settings import Settings

PATH = Path(migrations.__file__).parent / "versions" / "initial.py"
TEMPLATE = '''"""The initial schema."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import JSONB

from optio.db.columns import TransactionId

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.execute("CREATE EXTENSION IF NOT EXISTS pg_trgm")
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


def operations(connection):
    script = produce_migrations(MigrationContext.configure(connection), Run.metadata)
    code = render_python_code(script.upgrade_ops, render_item=render_type)
    lines = [line for line in code.splitlines() if "###" not in line]
    return "\n".join([*lines, *(f'    op.execute("""{statement}""")' for statement in KEEPING_TALLY)])


async def describe_tables():
    with tempfile.TemporaryDirectory() as folder:
        async with run_postgres(Programs(Settings()), Path(folder)) as url:
            db = Database(url)
            async with db.autocommit() as tx:
                body = await tx.connection.run_sync(operations)
            await db.close()
    return body


def main():
    body = asyncio.run(describe_tables())
    draft = subprocess.check_output(
        [Path(sys.executable).with_name("ruff"), "format", "-"], input=TEMPLATE.format(body=body), text=True
    )
    PATH.write_text(draft)


if __name__ == "__main__":
    main()

"""Backing up, restoring and migrating."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Typer

from optio.cli.output import note
from optio.cli.serving import Data, load_settings

app = Typer()

File = Annotated[Path, Argument(metavar="FILE")]


@app.command()
def backup(file: File, data: Data = None) -> None:
    """Write the embedded database and its keys into one file. Optio may be running."""
    import asyncio

    from optio.server.backup import back_up

    asyncio.run(back_up(load_settings(data_dir=data), file))
    note(f"Wrote {file}. It opens every stored secret, so keep it as safe as those.")


@app.command()
def restore(file: File, data: Data = None) -> None:
    """Make a new data folder from a backup."""
    import asyncio

    from optio.server.backup import restore

    asyncio.run(restore(settings := load_settings(data_dir=data), file))
    note(f"Restored. Start it with `optio up --data {settings.data_dir}`.")


@app.command()
def migrate() -> None:
    """Bring the database in OPTIO_DATABASE_URL up to date, as the API and a worker do when they start."""
    from optio.server.split import migrate

    raise Exit(migrate(load_settings()))

"""An embedded install in one file: its database, and the keys that open it.

Temporal's store is left out, since workflows are made again from the records. So are sandboxes and caches.
"""

import asyncio
import os
import shutil
import tarfile
import tempfile
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from optio.domain.errors import CannotStart
from optio.programs import Programs
from optio.server import data_folder
from optio.server.embedded import postgres
from optio.settings import Settings

_DUMP = "database.dump"
_KEYS = ("encryption-key", "admin-token")
_RESTORED = (*_KEYS, "postgres")


async def back_up(settings: Settings, file: Path) -> None:
    """While Optio runs, or while it does not."""
    _require_embedded(settings)
    if not (settings.data_dir / "postgres/data").exists():
        raise CannotStart(f"{settings.data_dir} holds no Optio. Name its folder with --data.")
    if file.exists():
        raise CannotStart(f"{file} exists. Choose another name, or remove it.")
    with _scratch(file.parent) as folder:
        dump, draft = Path(folder, _DUMP), Path(folder, "backup")
        async with _database(settings) as url:
            await postgres.run_client(Programs(settings), url, "pg_dump", "--format=custom", f"--file={dump}")
        await asyncio.to_thread(_pack, [dump, *(settings.data_dir / name for name in _KEYS)], draft)
        draft.rename(file)


async def restore(settings: Settings, file: Path) -> None:
    """Into a folder that holds no install. It appears there only once it is whole."""
    _require_embedded(settings)
    data, programs = settings.data_dir, Programs(settings)
    with data_folder.claimed(data), _scratch(data) as scratch:
        # An install with a PostgreSQL of its own has only its key here, and nothing could replace that.
        if any((data / name).exists() for name in _RESTORED):
            raise CannotStart(f"{data} holds an Optio already. Restore into a new folder, with --data.")
        await asyncio.to_thread(_unpack, file, folder := Path(scratch))
        async with postgres.run_postgres(programs, folder / "postgres") as url:
            await postgres.run_client(
                programs, url, "pg_restore", "--single-transaction", str(folder / _DUMP)
            )
        (folder / "postgres/port").unlink()
        for name in _RESTORED:
            if (folder / name).exists():
                shutil.move(folder / name, data / name)


def _pack(paths: list[Path], file: Path) -> None:
    with file.open("wb") as written:
        file.chmod(0o600)
        with tarfile.open(fileobj=written, mode="w") as archive:
            for path in filter(Path.exists, paths):  # a key that comes from the environment has no file
                archive.add(path, path.name)
        written.flush()
        os.fsync(written)


def _unpack(file: Path, folder: Path) -> None:
    try:
        with tarfile.open(file) as archive:
            # Not `extractall`, which is safe only with a filter, and Debian 12's Python has none.
            files = {
                each.name: held for each in archive if each.isfile() and (held := archive.extractfile(each))
            }
            for name in (_DUMP, *files.keys() & _KEYS):
                (folder / name).touch(0o600)
                with (folder / name).open("wb") as written:
                    shutil.copyfileobj(files[name], written)
    except OSError as error:
        raise CannotStart(f"Cannot unpack {file}: {error.strerror}.") from None
    except (tarfile.TarError, KeyError):
        raise CannotStart(f"{file} is not a whole backup from `optio backup`.") from None


@asynccontextmanager
async def _database(settings: Settings) -> AsyncIterator[str]:
    async with AsyncExitStack() as stack:
        try:
            stack.enter_context(data_folder.claimed(settings.data_dir))
        except data_folder.InUse:
            url = postgres.url_of(settings.data_dir / "postgres")
        else:
            running = postgres.run_postgres(Programs(settings), settings.data_dir / "postgres")
            url = await stack.enter_async_context(running)
        yield url


def _scratch(parent: Path) -> tempfile.TemporaryDirectory[str]:
    try:
        return tempfile.TemporaryDirectory(dir=parent, prefix=".optio-")
    except OSError as error:
        raise CannotStart(f"Cannot write in {parent}: {error.strerror}.") from None


def _require_embedded(settings: Settings) -> None:
    if settings.database_url:
        raise CannotStart("OPTIO_DATABASE_URL is set. For your own PostgreSQL, use pg_dump and pg_restore.")

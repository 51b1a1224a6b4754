"""Fetching a program from a registry."""

import base64
import hashlib
import io
import tarfile
from dataclasses import replace

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from optio.domain.errors import Curable, Incurable
from optio.programs import NpmPackage, Programs
from optio.settings import Settings


def tarball():
    packed, script = io.BytesIO(), tarfile.TarInfo("package/tool")
    script.mode = 0o755
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        archive.addfile(script)
    return packed.getvalue()


@pytest.mark.parametrize("has_filters", [True, False], ids=["a recent Python", "Debian 12's Python"])
async def test_only_the_pinned_archive_is_unpacked_and_only_once(tmp_path, monkeypatch, has_filters):
    if not has_filters:
        extract = tarfile.TarFile.extractall
        monkeypatch.delattr(tarfile, "data_filter", raising=False)
        monkeypatch.setattr(tarfile.TarFile, "extractall", lambda archive, path: extract(archive, path))
    data, app = tarball(), web.Application()
    package = NpmPackage(
        "tool", "1.0.0", f"sha512-{base64.b64encode(hashlib.sha512(data).digest()).decode()}"
    )
    (tmp_path / "tool-1.0.0.tgz").write_bytes(data)
    app.router.add_static("/tool/-", tmp_path)

    async with TestServer(app) as registry:
        programs = Programs(Settings(cache_dir=tmp_path, npm_registry=str(registry.make_url("/"))))
        with pytest.raises(Incurable, match="wrong checksum"):
            await programs.npm(replace(package, integrity="sha512-another"))
        with pytest.raises(Curable, match="OPTIO_NPM_REGISTRY"):
            await programs.npm(replace(package, version="2.0.0"))
        folder = await programs.npm(package)

    assert await programs.npm(package) == folder
    assert (folder / "tool").stat().st_mode & 0o100


async def test_a_cache_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "cache").touch()
    with pytest.raises(Curable, match=r"Not a directory.*OPTIO_CACHE_DIR"):
        await Programs(Settings(cache_dir=tmp_path / "cache")).conda("jq")

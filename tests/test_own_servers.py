import psycopg
import pytest

from optio.cli.serving import load_settings
from optio.db import migrations
from optio.domain.errors import CannotStart


@pytest.mark.parametrize(
    ("url", "servers"),
    [
        ("postgresql://me:pw@db/optio?sslmode=require\n", [("db", 5432)]),
        ("postgresql+asyncpg://me:pw@db:6432/optio", [("db", 6432)]),
        ("postgres://me@a:1,b,[::1]:3/optio", [("a", 1), ("b", 5432), ("::1", 3)]),
        ("postgresql:///optio?host=a,b&port=7", [("a", 7), ("b", 7)]),
        ("postgresql:///optio?host=/run/postgresql", []),
    ],
)
def test_every_server_in_a_database_url_is_known(url, servers):
    settings = load_settings(database_url=url, temporal_address="temporal:7233")
    assert settings.own_servers == [*servers, ("temporal", 7233)]


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:horse%battery@db/optio",
        "postgresql://me:horse/battery@db/optio",
        "postgresql://me:battery@horse@db/optio",
        "postgresql://me:horse@db/optio?schema=public",
        "mysql://me:horse@db/optio",
    ],
)
def test_a_malformed_database_url_is_refused_without_showing_its_password(url):
    with pytest.raises(CannotStart, match="OPTIO_DATABASE_URL: must be like") as refusal:
        load_settings(database_url=url)
    assert "horse" not in str(refusal.value)


def test_a_database_that_optio_cannot_use_is_refused(server, monkeypatch):
    with psycopg.connect(server.database_url, autocommit=True) as connection:
        connection.execute("CREATE DATABASE raw TEMPLATE template0 ENCODING SQL_ASCII LOCALE_PROVIDER libc")
    url = server.database_url.removesuffix("postgres") + "raw"
    with pytest.raises(CannotStart, match="encoding is SQL_ASCII"):
        migrations.migrate(url)
    monkeypatch.setattr(migrations, "OLDEST_POSTGRES", 99)
    with pytest.raises(CannotStart, match="needs PostgreSQL 99 or newer"):
        migrations.migrate(url)

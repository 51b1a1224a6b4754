"""The names of tables, fields and templates, and whitespace as Unicode defines it."""

import re
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from optio.domain.errors import Invalid

# `str.strip` and `\s` also take U+001C to U+001F, which are not White_Space.
WHITESPACE = "\t\n\v\f\r \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(
    map(chr, range(0x2000, 0x200B))
)
SYSTEM_COLUMNS = ("id", "created_at", "updated_at", "created_by_kind", "created_by_id")
_RESERVED_BY_POSTGRESQL = """
    all analyse analyze and any array as asc asymmetric authorization binary both case cast check collate
    collation column concurrently constraint create cross current_catalog current_date current_role
    current_schema current_time current_timestamp current_user default deferrable desc distinct do else end
    except false fetch for foreign freeze from full grant group having ilike in initially inner intersect into
    is isnull join lateral leading left like limit localtime localtimestamp natural not notnull null offset on
    only or order outer overlaps placing primary references returning right select session_user similar some
    symmetric system_user table tablesample then to trailing true union unique user using variadic verbose
    when where window with
"""
_TAKEN = {*_RESERVED_BY_POSTGRESQL.split(), *SYSTEM_COLUMNS}


def identifier(name: str) -> str:
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,62}", name):
        raise Invalid("a name is a lower-case letter, then up to 62 lower-case letters, digits or _")
    if name in _TAKEN or name.startswith(("kyoube_", "pg_")):
        raise Invalid(f'the name "{name}" is reserved')
    return name


def distinct(names: list[str]) -> list[str]:
    if len(set(names)) < len(names):
        raise Invalid(f'"{next(name for name in names if names.count(name) > 1)}" is named twice')
    return names


Identifier = Annotated[str, AfterValidator(identifier)]
Key = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]{0,39}$")]
Trimmed = BeforeValidator(lambda value: value.strip(WHITESPACE) if isinstance(value, str) else value)

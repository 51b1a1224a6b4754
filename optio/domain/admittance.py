"""Whom an OpenID Connect provider's word admits, and in which role."""

from collections.abc import Mapping
from typing import Any

from optio.domain.access import Role
from optio.domain.errors import Invalid

Rules = dict[str, Role]
"""By `@domain` or by group, in lower case."""

_GRANTABLE = (Role.ADMIN, Role.MEMBER, Role.VIEWER)
_GOOGLE = "https://accounts.google.com"


def parse_rules(text: str) -> Rules:
    rules = {}
    for entry in filter(str.strip, text.split(",")):
        who, _, role = (part.strip().lower() for part in entry.rpartition("="))
        if not who.strip("@") or role not in _GRANTABLE:
            raise Invalid(
                "must be like @example.com=viewer, team=admin, with roles of viewer, member or admin"
            )
        rules[who] = Role(role)
    return rules


def role_of(claims: Mapping[str, Any], rules: Rules, groups_claim: str) -> Role | None:
    """The highest that any rule gives."""
    listed = claims.get(groups_claim)
    groups = {
        str(each).lower() for each in (listed if isinstance(listed, list) else [listed] if listed else [])
    }
    # Where people name their own groups, one could be named like a domain.
    names = {group for group in groups if not group.startswith("@")} | {f"@{_domain(claims)}"}
    given = {rules.get(name) for name in names}
    return next((role for role in _GRANTABLE if role in given), None)


def _domain(claims: Mapping[str, Any]) -> str:
    # A private Google account can keep a verified address of a former employer.
    if claims.get("iss") == _GOOGLE:
        return str(claims.get("hd", "")).lower()
    is_verified = claims.get("email_verified") in (True, "true")
    return str(claims.get("email", "")).rpartition("@")[2].lower() if is_verified else ""

"""Where sandboxes and outgoing webhooks may connect to."""

import re
from collections.abc import Collection
from ipaddress import IPv4Address, IPv6Address, ip_network
from typing import Annotated

from pydantic import AfterValidator

from optio.domain.errors import Invalid
from optio.domain.text import cut

Address = IPv4Address | IPv6Address

_NAME = re.compile(r"[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63}){0,30}")
_WEB_PORTS = (80, 443)
_THIS_NETWORK = ip_network("0.0.0.0/8")
_NAT64 = ip_network("64:ff9b::/96")
# Clouds' metadata services, apart from those on link-local addresses.
_METADATA = [
    ip_network("100.100.100.200"),  # Alibaba
    ip_network("168.63.129.16"),  # Azure
    ip_network("192.0.0.192"),  # Oracle
    ip_network("fd00:c1::a9fe:a9fe"),  # Oracle
    ip_network("fd00:ec2::/32"),  # AWS
    ip_network("fd20:ce::254"),  # Google
    ip_network("fd00:42::42"),  # Scaleway
    ip_network("fd00:a9fe:a9fe::1"),  # Akamai
]


def _host_pattern(given: str) -> str:
    pattern = given.strip().lower().removesuffix(".")
    if not _NAME.fullmatch(pattern.removeprefix("*.")):
        raise Invalid(f"`{cut(given, 100)}` is not a host's name alone, such as pypi.org or *.example.com")
    return pattern


HostPattern = Annotated[str, AfterValidator(_host_pattern)]


def is_listed(host: str, patterns: Collection[str]) -> bool:
    """`*.example.com` stands for every name below example.com, and not for example.com itself."""
    host = host.lower().removesuffix(".")
    return _NAME.fullmatch(host) is not None and any(
        host.endswith(pattern[1:]) if pattern.startswith("*") else host == pattern for pattern in patterns
    )


def unwrap(address: Address) -> Address:
    """The IPv4 address that an IPv6 one stands for, if it does."""
    if isinstance(address, IPv4Address):
        return address
    if address in _NAT64:
        return IPv4Address(address.packed[-4:])
    return address.ipv4_mapped or address.sixtofour or address


def refusal(
    address: Address, port: int, *, is_this_host: bool, own_servers: Collection[tuple[Address, int]]
) -> str | None:
    """Why a sandbox may not connect there, or None if it may."""
    address = unwrap(address)
    if is_this_host or address.is_loopback or address.is_unspecified or address in _THIS_NETWORK:
        return "it is the machine that Optio runs on"
    if _is_for_metadata(address):
        return "it is a link-local or cloud metadata address"
    if address.is_multicast or address.is_reserved:
        return "it is a multicast or reserved address"
    if any((unwrap(server), server_port) == (address, port) for server, server_port in own_servers):
        return "it is one of Optio's own servers"
    if _is_private(address) and port not in _WEB_PORTS:
        return "private addresses are open only on ports 80 and 443"
    return None


def refusal_to_notify(address: Address, *, allow_internal: bool) -> str | None:
    """Why an outgoing webhook may not be sent there, or None if it may."""
    address = unwrap(address)
    if _is_for_metadata(address):
        return "it is a link-local or cloud metadata address"
    if not allow_internal and (_is_private(address) or address.is_multicast):
        return "it is an internal address, and the webhook does not set allowInternal"
    return None


def _is_for_metadata(address: Address) -> bool:
    return address.is_link_local or any(address in network for network in _METADATA)


def _is_private(address: Address) -> bool:
    return not address.is_global or (isinstance(address, IPv6Address) and address.is_site_local)

"""The NetworkPolicy that leaves a restricted pod only the gateway."""

import asyncio
import hashlib
import socket
from dataclasses import dataclass
from ipaddress import ip_network
from typing import Any, Self

from optio.domain.errors import Curable
from optio.settings import Settings, host_and_port

FENCE_LABEL, GATEWAY_LABEL = "optio/restricted", "optio/gateway"


@dataclass(frozen=True)
class Fence:
    """Pods keep the address that they were made with, so each address of the gateway has its own."""

    host: str
    addresses: tuple[str, ...]
    port: int
    listen_port: int

    @classmethod
    async def around_gateway(cls, settings: Settings) -> Self:
        assert settings.gateway_url
        assert settings.gateway_address
        host, port = host_and_port(settings.gateway_url)
        try:
            found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
        except OSError as error:
            raise Curable(f"The worker cannot resolve {host} (OPTIO_GATEWAY_URL): {error}") from error
        addresses = sorted({str(address[0]) for *_, address in found})
        return cls(host, tuple(addresses), port, settings.gateway_address[1])

    @property
    def name(self) -> str:
        return f"optio-{hashlib.sha256(repr(self).encode()).hexdigest()[:16]}"

    @property
    def host_aliases(self) -> list[dict[str, Any]]:
        """In place of DNS, whose queries would be a way out."""
        return [
            {"ip": address, "hostnames": [self.host]} for address in self.addresses if address != self.host
        ]

    @property
    def policy(self) -> dict[str, Any]:
        by_address = [{"ipBlock": {"cidr": str(ip_network(address))}} for address in self.addresses]
        # Most networks judge a packet only once a Service's address has become a pod's.
        workers = {"matchExpressions": [{"key": GATEWAY_LABEL, "operator": "Exists"}]}
        by_label = [{"namespaceSelector": {}, "podSelector": workers}]
        return {
            "metadata": {"name": self.name, "labels": {"app.kubernetes.io/managed-by": "optio"}},
            "spec": {
                "podSelector": {"matchLabels": {FENCE_LABEL: self.name}},
                "policyTypes": ["Ingress", "Egress"],
                "egress": [
                    {"to": by_address, "ports": [{"port": self.port}]},
                    {"to": by_label, "ports": [{"port": self.listen_port}]},
                ],
            },
        }

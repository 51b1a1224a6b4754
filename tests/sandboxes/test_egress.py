from ipaddress import ip_address

import pytest

from optio.domain.egress import is_listed, refusal
from optio.domain.sandboxes import SandboxSpec

OWN_SERVERS = [(ip_address("10.0.0.5"), 443), (ip_address("93.184.216.34"), 5432)]


@pytest.mark.parametrize(
    ("address", "port", "reason"),
    [
        ("140.82.112.3", 443, None),
        ("140.82.112.3", 22, None),
        ("2606:4700::1111", 8443, None),
        ("::ffff:140.82.112.3", 443, None),
        ("64:ff9b::140.82.112.3", 443, None),
        ("10.1.2.3", 443, None),
        ("fd12::1", 80, None),
        ("93.184.216.34", 443, None),
        ("10.1.2.3", 7233, "80 and 443"),
        ("100.64.0.1", 22, "80 and 443"),
        ("fd12::1", 5432, "80 and 443"),
        ("fec0::1", 5432, "80 and 443"),
        ("::ffff:192.168.1.1", 22, "80 and 443"),
        ("10.0.0.5", 443, "own servers"),
        ("::ffff:93.184.216.34", 5432, "own servers"),
        *(
            (address, 80, "machine")
            for address in ("127.0.0.1", "127.9.9.9", "::1", "0.0.0.0", "0.1.2.3", "::")
        ),
        *((address, 80, "machine") for address in ("::ffff:127.0.0.1", "::ffff:0.0.0.0", "2002:7f00:1::")),
        *((address, 80, "metadata") for address in ("169.254.169.254", "::ffff:169.254.169.254", "fe80::1")),
        *((address, 80, "metadata") for address in ("100.100.100.200", "168.63.129.16", "fd00:ec2::254")),
        ("64:ff9b::169.254.169.254", 80, "metadata"),
        *(
            (address, 80, "multicast")
            for address in ("224.0.0.1", "ff02::1", "255.255.255.255", "::127.0.0.1")
        ),
    ],
)
def test_the_rule(address, port, reason):
    found = refusal(ip_address(address), port, is_this_host=False, own_servers=OWN_SERVERS)
    assert reason in found if reason else found is None


@pytest.mark.parametrize(
    ("host", "expected"),
    [
        *((host, True) for host in ("pypi.org", "PyPI.org.", "a.example.com", "a.b.example.com")),
        *((host, False) for host in ("a.pypi.org", "notpypi.org", "pypi.org.other.net", "example.com")),
        *((host, False) for host in ("notexample.com", ".example.com", "2001:db8::1%a.example.com", "")),
    ],
)
def test_the_allow_list(host, expected):
    spec = SandboxSpec(network_policy="Restricted", allowed_hosts=[" PyPI.org. ", "*.example.com"])
    assert is_listed(host, spec.allowed_hosts) is expected


def test_this_hosts_public_address_is_refused():
    assert "machine" in refusal(ip_address("140.82.112.3"), 443, is_this_host=True, own_servers=[])

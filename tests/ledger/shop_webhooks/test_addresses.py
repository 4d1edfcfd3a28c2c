"""The guard, on addresses alone. Nothing here connects, and no name but `localhost` is looked up."""

import socket

import pytest

from ledger.domain.refusals import Refusal
from ledger.shop_webhooks.addresses import checked_origin, is_public, public_socket

NOT_PUBLIC = {
    "loopback": ["127.0.0.1", "127.255.0.9", "::1"],
    "private": ["10.0.0.1", "172.16.0.1", "172.31.255.255", "192.168.1.1", "100.64.0.1", "fd00::1", "fec0::1"],
    "link-local": ["169.254.0.1", "169.254.169.254", "fe80::1", "fe80::1%eth0"],
    "no one machine": ["0.0.0.0", "::", "224.0.0.1", "ff0e::1", "255.255.255.255", "240.0.0.1"],
    "reserved": ["192.0.0.192", "168.63.129.16", "198.18.0.1", "2001:db8::1"],
    "inside IPv6": ["::ffff:127.0.0.1", "::ffff:100.64.0.1", "64:ff9b::10.0.0.1", "2002:7f00:1::", "::10.0.0.1"],
}
PUBLIC = ["93.184.215.14", "172.32.0.1", "2606:2800:21f::1", "::ffff:93.184.215.14", "64:ff9b::93.184.215.14"]


@pytest.mark.parametrize("kind", NOT_PUBLIC)
def test_no_socket_is_made_for_an_address_that_is_not_public(kind):
    for address in NOT_PUBLIC[kind]:
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        with pytest.raises(PermissionError, match="ONCELEDGER_WEBHOOKS_ALLOW_PRIVATE"):
            public_socket((family, socket.SOCK_STREAM, 0, "", (address, 443)))


def test_public_addresses_pass():
    assert [address for address in PUBLIC if not is_public(address)] == []
    with public_socket((socket.AF_INET, socket.SOCK_STREAM, 0, "", (PUBLIC[0], 443))) as unconnected:
        assert unconnected.type == socket.SOCK_STREAM


@pytest.mark.parametrize(
    "host", ["127.0.0.1", "localhost", "[::1]", "2130706433", "0x7f.1", "[::ffff:10.0.0.1]", "93.184.215.14@10.0.0.1"]
)
async def test_a_private_host_is_refused_however_it_is_spelt(host):
    with pytest.raises(Refusal, match="not public"):
        await checked_origin(f"https://{host}/hooks", allow_private=False, needs_tls=False)


@pytest.mark.parametrize(
    "url",
    [
        "",
        "shop.example/hooks",
        "ftp://10.0.0.1/",
        "https://",
        "https://[::1/",
        "https://10.0.0.1:99999/",
        "https://10.0.0.1:0/",
        "https://10.0.0.1/a\r\nb",
        pytest.param("https://10.0.0.1/" + "a" * 2000, id="long"),
    ],
)
async def test_what_is_no_web_address_is_refused_whatever_the_setting(url):
    with pytest.raises(Refusal, match="must be like"):
        await checked_origin(url, allow_private=True, needs_tls=False)


async def test_a_live_ledger_sends_in_the_clear_only_where_private_addresses_are_allowed():
    with pytest.raises(Refusal, match="https://"):
        await checked_origin("http://93.184.215.14/", allow_private=False, needs_tls=True)

    assert await checked_origin("http://10.0.0.1/", allow_private=True, needs_tls=True) == "http://10.0.0.1"


async def test_the_origin_holds_no_password_path_or_query():
    url = "https://shop:password@93.184.215.14:8443/hooks?token=1"

    assert await checked_origin(url, allow_private=False, needs_tls=True) == "https://93.184.215.14:8443"

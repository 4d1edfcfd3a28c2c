"""Where a webhook may go. Whoever can add an endpoint must not reach this machine's own network through it."""

import asyncio
import errno
import socket
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Any

from ledger.domain.refusals import invalid

MAX_URL_LENGTH = 2000
NOT_PUBLIC = "the address is not public, and ONCELEDGER_WEBHOOKS_ALLOW_PRIVATE is not set"

_IPV6_UNICAST = ip_network("2000::/3")
_CARRIERS_OF_IPV4 = (ip_network("::ffff:0:0/96"), ip_network("64:ff9b::/96"))
# Some Python releases call these global: protocol assignments, Azure's host services, and 6to4 tunnels.
_ALSO_PRIVATE = (ip_network("192.0.0.0/24"), ip_network("168.63.129.16/32"), ip_network("2002::/16"))


def is_public(text: str) -> bool:
    address = ip_address(text)
    if any(address in carrier for carrier in _CARRIERS_OF_IPV4):
        address = IPv4Address(address.packed[-4:])
    if isinstance(address, IPv6Address) and address not in _IPV6_UNICAST:
        return False
    return address.is_global and not address.is_multicast and not any(address in net for net in _ALSO_PRIVATE)


def public_socket(target: tuple[int, int, int, str, tuple[Any, ...]]) -> socket.socket:
    """Makes the socket for one result of `getaddrinfo`. Asked at each connection, so DNS cannot change its answer."""
    family, kind, protocol, _, (address, *_) = target
    if not is_public(address):
        raise PermissionError(errno.EACCES, NOT_PUBLIC)
    return socket.socket(family, kind, protocol)


async def checked_origin(url: str, allow_private: bool, needs_tls: bool) -> str:
    """The URL's scheme, host and port. Refuses early what would be refused at every delivery."""
    from yarl import URL  # aiohttp's own parser, so that both see the same host. Few commands need it loaded.

    origin = None
    with suppress(ValueError):
        if len(url) <= MAX_URL_LENGTH and url.isprintable() and " " not in url:
            origin = URL(url).origin()
    if origin is None or origin.scheme not in ("http", "https") or not origin.raw_host or not origin.port:
        raise invalid("URL", f"must be like https://shop.example/hooks, and at most {MAX_URL_LENGTH:,} characters")
    if allow_private:
        return str(origin)
    if needs_tls and origin.scheme != "https":
        raise invalid("URL", "must begin with https:// on a live ledger")
    # A name that does not resolve here and now may do so for the worker.
    with suppress(OSError, UnicodeError):
        targets = await asyncio.get_running_loop().getaddrinfo(origin.raw_host, None)
        if not all(is_public(str(target[4][0])) for target in targets):
            raise invalid("URL", NOT_PUBLIC)
    return str(origin)

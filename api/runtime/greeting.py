"""What `serve` prints at the start: where it listens, and the first admin key of a new ledger."""

import os
import socket
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from api.console.sessions import HOME, sign_in_link
from api.runtime.logs import LossyOutput
from api.runtime.roles import Listeners
from api.wiring import Services
from ledger.domain.events.operations import SERVICE_ACTOR
from ledger.domain.refusals import Refusal


def _address(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


async def greet(services: Services, listeners: Listeners) -> None:
    address = _address(listeners.api)
    lines = [f"Onceledger is serving a {services.mode} ledger at {address} (reference: {address}/docs)"]
    if listeners.guard:
        lines.append(f"The guard is set to {services.settings.guard}, at {_address(listeners.guard)}")
    secret = None
    if services.mode == "live" and not sys.stdout.isatty():
        file = await _first_key_in_a_file(services)
    else:
        file, secret = None, await _first_key(services)
    if secret:
        lines.append(f"Admin API key, shown only this once: {secret}")
    elif file:
        lines.append(f"The admin API key is in {file}. Move it to a safe place.")
    elif not services.settings.admin_key:
        lines.append("Need a key? Run: onceledger keys create --role admin --name YOUR_NAME")
    if services.mode == "sandbox" and (link := await sign_in_link(services, address)):
        lines.append(f"Console (the link signs you in, once): {link}")
    else:
        lines.append(f"Console: {address}{HOME}")
    if services.mode == "sandbox":
        lines += [
            "",
            "Charge a card, then run it again:",
            "",
            f"curl {address}/v1/charges \\",
            f'  -H "Authorization: Bearer {secret or "$ONCELEDGER_ADMIN_KEY"}" \\',
            "  -H 'Idempotency-Key: first-press' -H 'Content-Type: application/json' \\",
            """  -d '{"reference": "order-1001", "amount": 4999, "currency": "ZAR", "customer": "c-42","""
            """ "payment_method": "pm_card_visa"}'""",
        ]
    LossyOutput(sys.stdout).write("\n".join(lines) + "\n\n")


async def _needs_a_key(services: Services) -> bool:
    return not (services.settings.admin_key or await services.keys.all())


async def _first_key_in_a_file(services: Services) -> str | None:
    """Output that no terminal shows is kept in a log. With nowhere to write, no key is made."""
    if not await _needs_a_key(services):
        return None
    with suppress(OSError):
        (home := services.settings.home).mkdir(parents=True, exist_ok=True)
        descriptor, name = tempfile.mkstemp(".key", "first-admin-", home)  # only its owner can read it
        with os.fdopen(descriptor, "w") as file:
            if secret := await _first_key(services):
                print(secret, file=file)
                return name
        Path(name).unlink()
    return None


async def _first_key(services: Services) -> str | None:
    if not await _needs_a_key(services):
        return None
    with suppress(Refusal):  # another instance, starting at the same time, made it
        return (await services.keys.create(SERVICE_ACTOR, "first-admin", "admin"))[1]
    return None

import asyncio
import email
import email.policy
import socket
from collections import defaultdict

import pytest
from aiosmtpd.smtp import SMTP


class Mailbox:
    """A real SMTP server on loopback, which a test can upset."""

    def __init__(self):
        self.messages = []
        self.envelopes = []
        self.refusals = defaultdict(list)  # by address: the answers to its next RCPT commands
        self.sender_refusal = None
        self.data_refusal = None
        self.hold_after = None  # keep the next message after so many, and do not answer until `release`
        self.release = asyncio.Event()

    def to(self, address):
        return [message for message in self.messages if message["To"] == address]

    async def handle_MAIL(self, server, session, envelope, address, options):
        envelope.mail_from = None if self.sender_refusal else address
        return self.sender_refusal or "250 OK"

    async def handle_RCPT(self, server, session, envelope, address, options):
        if self.refusals[address]:
            return self.refusals[address].pop(0)
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        if self.data_refusal:
            return self.data_refusal
        self.messages.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        self.envelopes.append(envelope.rcpt_tos)
        if len(self.messages) - 1 == self.hold_after:
            await self.release.wait()
        return "250 OK"


@pytest.fixture
async def mailbox(settings):
    """Ask for it before `ledger`, whose settings it changes."""
    box, listener = Mailbox(), socket.create_server(("127.0.0.1", 0))
    server = await asyncio.get_running_loop().create_server(lambda: SMTP(box, hostname="localhost"), sock=listener)
    settings["smtp_url"] = f"smtp://127.0.0.1:{listener.getsockname()[1]}"
    settings["mail_from"] = "Shop, Ltd <help@shop.example>"
    yield box
    box.release.set()
    server.close()

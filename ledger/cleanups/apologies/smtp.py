"""Handing messages to the shop's mail server. What it says back may quote an address, so only its codes are kept."""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from email.headerregistry import Address
from email.message import EmailMessage
from email.policy import SMTP as WIRE_POLICY
from email.utils import formatdate
from email.utils import unquote as without_quotes
from ipaddress import ip_address
from urllib.parse import unquote, urlsplit

import aiosmtplib

from ledger.cleanups.apologies.template import Letter
from ledger.domain.emails import Mailbox, mailbox
from ledger.domain.text import without_emails

_PORTS = {"smtp": 25, "smtp+starttls": 587, "smtps": 465}

_NO_SUCH_MAILBOX = (501, 550, 551, 552, 553)
# Enhanced codes (RFC 3463) for the system, the network, the protocol and policy: a quota, say, or a sender not allowed.
_NOT_ABOUT_THE_MAILBOX = re.compile(r"^5\.[3457]\.|relay", re.IGNORECASE)
# Postfix and Exim judge the sender only once they have a recipient, or the whole message.
_ABOUT_THE_SENDER = re.compile(r"^#?[45]\.1\.[78]\b|sender|\b(mail.from|from.(address|domain|header))", re.IGNORECASE)


class NotTaken(Exception):
    """The server did not take one message, or did not say that it had."""

    def __init__(self, cause: str, for_good: bool = False) -> None:
        super().__init__(cause)
        self.cause = cause
        self.for_good = for_good


class NoServer(NotTaken):
    """No message can be sent now."""


class SenderRefused(NoServer):
    """The fault is in the shop's set-up, and says nothing of the recipient."""


class MailServer:
    def __init__(self, url: str, sender: str, timeout_seconds: float) -> None:
        parts = urlsplit(url)
        self._sender = _sender(sender)
        self._timeout_seconds = timeout_seconds
        must_hide_login = bool(parts.username) and not _is_loopback(parts.hostname or "")
        self._smtp = aiosmtplib.SMTP(
            hostname=parts.hostname,
            port=parts.port or _PORTS[parts.scheme],
            username=parts.username and unquote(parts.username),
            password=parts.password and unquote(parts.password),
            use_tls=parts.scheme == "smtps",
            start_tls=parts.scheme == "smtp+starttls" or (parts.scheme == "smtp" and must_hide_login),
            timeout=timeout_seconds,
        )

    @asynccontextmanager
    async def connection(self) -> AsyncIterator[None]:
        try:
            try:
                async with asyncio.timeout(self._timeout_seconds):
                    await self._smtp.connect()
                    # A sender or login that is refused would fail every message, so find out before using up a try.
                    await self._smtp.mail(self._sender.addr_spec)
                    await self._smtp.rset()
            except (aiosmtplib.SMTPException, OSError, ValueError) as error:
                raise NoServer(_cause(error)) from None
            yield
            with suppress(aiosmtplib.SMTPException, OSError):
                await self._smtp.quit(timeout=1)
        finally:
            self._smtp.close()

    async def send(self, address: str, letter: Letter, unique_name: str, to_sender: bool = False) -> None:
        """Takes no longer than the timeout. The same name always gives the same Message-ID.

        With `to_sender` the message is the same, but is delivered to the sender alone.
        """
        try:
            message = self._message(recipient := mailbox(address), letter, unique_name)
            async with asyncio.timeout(self._timeout_seconds):
                await self._smtp.send_message(
                    message,
                    sender=self._sender.addr_spec,
                    recipients=[self._sender.addr_spec if to_sender else str(recipient)],
                )
        except aiosmtplib.SMTPRecipientsRefused as refusal:
            raise _refused(refusal.recipients[0]) from None
        except aiosmtplib.SMTPDataError as refusal:
            raise _refused(refusal) from None
        except (aiosmtplib.SMTPNotSupported, ValueError):
            raise NotTaken("the address cannot be written to", for_good=True) from None
        except (aiosmtplib.SMTPException, OSError) as error:
            raise NoServer(_cause(error)) from None

    def _message(self, recipient: Mailbox, letter: Letter, unique_name: str) -> EmailMessage:
        message = EmailMessage(WIRE_POLICY)
        message["From"] = self._sender
        message["To"] = _address("", recipient)
        # The library decodes what looks like an encoded word, and one could hold a line break.
        message["Subject"] = letter.subject.replace("=?", "= ?")
        message["Date"] = formatdate(usegmt=True)
        message["Message-ID"] = f"<{unique_name}@{self._sender.domain}>"
        message["Auto-Submitted"] = "auto-generated"
        message.set_content(letter.body, cte="quoted-printable")
        return message


def _sender(text: str) -> Address:
    """A name may hold commas without being quoted, as people write it."""
    name, _, rest = text.rpartition("<")
    with suppress(ValueError):
        sender = mailbox(rest.strip().removesuffix(">"))
        if text.isprintable() and sender.local.isascii():
            return _address(name.strip().strip('"'), sender)
    raise NoServer("ONCELEDGER_MAIL_FROM must be one address, bare or after a name and in angle brackets")


def _address(name: str, box: Mailbox) -> Address:
    return Address(name, without_quotes(box.local), box.domain)


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _refused(refusal: aiosmtplib.SMTPResponseException) -> NotTaken:
    """A 5xx that blames our own set-up is not final, or one wrong setting would use up every customer's apology."""
    if _ABOUT_THE_SENDER.search(without_emails(refusal.message)):
        return SenderRefused(f"the mail server refused the sender ({refusal.code})")
    for_good = refusal.code in _NO_SUCH_MAILBOX and not _NOT_ABOUT_THE_MAILBOX.search(refusal.message)
    return NotTaken(_cause(refusal), for_good)


def _cause(error: Exception) -> str:
    match error:
        case aiosmtplib.SMTPAuthenticationError():
            return f"the mail server refused the login ({error.code})"
        case aiosmtplib.SMTPSenderRefused():
            return f"the mail server refused the sender ({error.code})"
        case aiosmtplib.SMTPResponseException():
            return f"the mail server answered {error.code}"
        case aiosmtplib.SMTPException() if "STARTTLS extension" in error.message:
            return "the mail server offers no TLS, and nothing is sent to it in clear"
        case TimeoutError():
            return "the mail server did not answer in time"
        case _:
            return f"the connection to the mail server failed ({type(error.__cause__ or error).__name__})"

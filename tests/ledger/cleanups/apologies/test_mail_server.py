"""Handing one message to real SMTP servers on loopback."""

import asyncio
import ssl
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta

import pytest
from aiosmtpd.smtp import SMTP, AuthResult
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from ledger.cleanups.apologies import smtp
from ledger.cleanups.apologies.smtp import MailServer, NoServer, NotTaken, SenderRefused
from ledger.cleanups.apologies.template import Letter
from tests.support.mailbox import Mailbox

pytestmark = pytest.mark.filterwarnings("ignore:.*login_data.*", "ignore:Requiring AUTH.*")


@asynccontextmanager
async def mail_server(**options):
    """It takes a login in clear too, so that one which is sent that way shows."""
    box = Mailbox()
    box.logins = []

    def log_in(server, session, envelope, mechanism, login):
        box.logins.append((login.login.decode(), login.password.decode(), "tls" if session.ssl else "clear"))
        return AuthResult(success=login.password == b"p@ss", handled=False)

    def protocol():
        return SMTP(box, hostname="localhost", authenticator=log_in, auth_require_tls=False, **options)

    server = await asyncio.get_running_loop().create_server(protocol, "127.0.0.1", 0)
    box.host = f"localhost:{server.sockets[0].getsockname()[1]}"
    try:
        yield box
    finally:
        server.close()


async def send(url, address="ann@example.com", sender="help@shop.example"):
    server = MailServer(url, sender, 10)
    async with server.connection():
        await server.send(address, Letter("Sorry", "We refunded it.\n"), "apology_1")


@pytest.fixture
def tls(tmp_path, monkeypatch):
    """A server's context, with a certificate for localhost that this process trusts."""
    key, name, now = (
        ec.generate_private_key(ec.SECP256R1()),
        x509.Name.from_rfc4514_string("CN=test"),
        datetime.now(UTC),
    )
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(days=1), now + timedelta(days=1))
        .add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, file = serialization.Encoding.PEM, tmp_path / "localhost.pem"
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    file.write_bytes(private + certificate.public_bytes(pem))
    monkeypatch.setenv("SSL_CERT_FILE", str(file))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(file)
    return context


@pytest.fixture
def far_away(monkeypatch):
    monkeypatch.setattr(smtp, "_is_loopback", lambda host: False)


@pytest.mark.parametrize("scheme", ["smtp+starttls", "smtp"])
async def test_a_login_goes_after_starttls(scheme, tls, far_away):
    async with mail_server(tls_context=tls, auth_required=True) as box:
        await send(f"{scheme}://shop:p%40ss@{box.host}")
        assert (box.logins, box.envelopes) == ([("shop", "p@ss", "tls")], [["ann@example.com"]])

        with pytest.raises(NoServer, match=r"refused the login \(535\)"):
            await send(f"{scheme}://shop:wrong@{box.host}")


async def test_a_password_is_not_sent_to_a_server_without_tls(far_away):
    async with mail_server() as box:
        with pytest.raises(NoServer, match="offers no TLS"):
            await send(f"smtp://shop:p%40ss@{box.host}")
    assert box.logins == []


async def test_a_password_is_not_sent_to_a_server_whose_certificate_is_not_trusted(tls, far_away, monkeypatch):
    monkeypatch.delenv("SSL_CERT_FILE")
    async with mail_server(tls_context=tls) as box:
        with pytest.raises(NoServer, match="SSLCertVerificationError"):
            await send(f"smtp://shop:p%40ss@{box.host}")
    assert box.logins == []


async def test_only_loopback_gets_a_password_in_clear():
    async with mail_server() as box:
        await send(f"smtp://shop:p%40ss@{box.host}")
    assert box.logins == [("shop", "p@ss", "clear")]
    hosts = ("127.0.0.1", "::1", "localhost", "localhost.example", "127.0.0.1.example", "192.0.2.1")
    assert [smtp._is_loopback(host) for host in hosts] == [True] * 3 + [False] * 3


@pytest.mark.parametrize(
    ("address", "sent_as"),
    [
        ("tom&ann@example.com", "tom&ann@example.com"),
        ("a=b@example.com", "a=b@example.com"),
        ("ann@bücher.example", "ann@xn--bcher-kva.example"),
        ('"ann smith"@example.com', '"ann smith"@example.com'),
        ("ann..smith@example.com", '"ann..smith"@example.com'),
    ],
)
async def test_an_address_goes_in_ascii_where_it_can(address, sent_as):
    async with mail_server() as box:
        await send(f"smtp://{box.host}", address, sender="Bücher <help@bücher.example>")
    (message,) = box.messages
    assert [to.replace('"', "") for to in box.envelopes[0]] == [sent_as.replace('"', "")]
    assert message["To"].addresses[0].domain == sent_as.rpartition("@")[2]
    assert message["From"] == "Bücher <help@xn--bcher-kva.example>"


async def test_a_name_that_is_not_ascii_needs_smtputf8():
    async with mail_server(enable_SMTPUTF8=True) as box:
        await send(f"smtp://{box.host}", "राम@उदाहरण.भारत")
    assert box.envelopes == [["राम@xn--p1b6ci4b4b3a.xn--h2brj9c"]]

    async with mail_server() as box:
        with pytest.raises(NotTaken) as refusal:
            await send(f"smtp://{box.host}", "राम@example.com")
    assert refusal.value.for_good


@pytest.mark.parametrize("at", ["RCPT", "DATA"])
@pytest.mark.parametrize(
    ("answer", "fault"),
    [
        ("550 5.1.8 <help@shop.example>: Domain not found", "ours"),
        ("550 Sender verify failed", "ours"),
        ("553 5.7.1 <help@shop.example>: Sender address rejected: not owned by user", "ours"),
        ("550 The from address does not match a verified identity", "ours"),
        ("550 5.1.1 <sender@example.com>: Recipient address rejected: User unknown", "theirs"),
    ],
)
async def test_a_refused_sender_is_not_the_recipients_fault(at, answer, fault):
    async with mail_server() as box:
        box.refusals["ann@example.com"], box.data_refusal = [answer] if at == "RCPT" else [], answer
        with pytest.raises(NotTaken) as refusal:
            await send(f"smtp://{box.host}")
    assert (isinstance(refusal.value, SenderRefused), refusal.value.for_good) == (fault == "ours", fault == "theirs")

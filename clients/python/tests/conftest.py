from contextlib import ExitStack

import httpx
import pytest

from onceledger import Ledger


class Network(httpx.HTTPTransport):
    """Lets a test stand between the client and the ledger: `meddle(request, send)` gives the response."""

    def __init__(self, meddle):
        super().__init__(verify=False)  # plain HTTP on loopback: loading certificates would only cost time
        self._meddle = meddle

    def handle_request(self, request):
        return self._meddle(request, lambda: self._send(request))

    def _send(self, request):
        response = super().handle_request(request)
        response.read()
        return response


@pytest.fixture
def through(sandbox_ledger):
    with ExitStack() as clients:
        yield lambda meddle, **options: clients.enter_context(
            Ledger(sandbox_ledger.url, sandbox_ledger.api_key, transport=Network(meddle), **options)
        )


@pytest.fixture
def reference(request):
    return request.node.name


@pytest.fixture
def pay(sandbox_ledger, reference):
    def call(payment_method="ctoken_visa", amount=4999, currency="ZAR", customer="c-42", by=sandbox_ledger, **options):
        return by.pay(reference, amount, currency, customer=customer, payment_method=payment_method, **options)

    return call


@pytest.fixture
def attempts(sandbox_ledger, reference):
    return lambda: [charge.status for charge in sandbox_ledger.order(reference).attempts]

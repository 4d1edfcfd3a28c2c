from datetime import timedelta

import pytest

from ledger.service.runner import utc_now
from tests.support.steps import told


@pytest.fixture
def play(ledger, provider):
    """`await play("expire_hold", charge)` makes it happen, delivers the webhooks, and returns the charge after them."""

    async def play_and_tell(happening, charge, amount=None):
        provider.play(happening, charge["provider_payment_id"], amount)
        return await told(ledger, provider, charge)

    return play_and_tell


@pytest.fixture
def skip_hours(ledger):
    """Puts the ledger's clock forward."""
    skipped = []
    ledger.services.log.now = lambda: utc_now() + timedelta(hours=sum(skipped))
    return skipped.append

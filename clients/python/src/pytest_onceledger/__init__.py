"""The pytest plugin. Every run of pytest loads it, so it stands apart from the client and imports that only if used."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from onceledger.testing import SandboxLedger


@pytest.fixture(scope="session")
def sandbox_ledger() -> Iterator["SandboxLedger"]:
    """A client of a running sandbox ledger. Tests share it, so each needs references of its own."""
    from onceledger import LedgerError
    from onceledger.testing import SandboxLedger

    try:
        ledger = SandboxLedger()
    except LedgerError as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None
    with ledger:
        yield ledger

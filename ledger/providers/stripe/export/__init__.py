"""The payments CSV of Stripe's dashboard, as it comes and as spreadsheets save it again."""

from ledger.providers.stripe.export.rows import Export

__all__ = ["Export"]

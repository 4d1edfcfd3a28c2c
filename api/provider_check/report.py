"""Running the checks in turn, and what each came to."""

import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Literal

from api.provider_check import checks
from api.provider_check.tap import Tap
from api.provider_check.trial import Failed, Skipped, Trial
from api.settings import PREFIX, BadSetting, Settings
from api.wiring import Services, open_services
from ledger.domain.refusals import Refusal
from ledger.providers.stripe import errors
from ledger.providers.stripe.transport import Reply
from ledger.service.views import View

Status = Literal["pass", "fail", "skipped"]


class CheckResult(View):
    name: str
    status: Status
    detail: str
    provider_message: str | None
    request_id: str | None
    missing_permissions: list[str]


@asynccontextmanager
async def throwaway_ledger(settings: Settings) -> AsyncIterator[Services]:
    """It takes only the provider's settings, so the user's own ledger, mail and broker are out of its reach."""
    if settings.mode == "live":
        raise BadSetting(f"{PREFIX}STRIPE_API_KEY is a live key. This makes charges, so it takes only a test key.")
    kept = {name: value for name, value in settings if name.startswith(("stripe_", "provider_"))}
    with tempfile.TemporaryDirectory(prefix="onceledger-check-") as scratch:
        Path(scratch).chmod(0o711)  # under root, the database runs as another user
        own = Settings.model_construct(**kept, data_dir=Path(scratch))
        async with open_services(own, create=True) as services:
            yield services


async def run_checks(services: Services, patience_seconds: float) -> AsyncIterator[CheckResult]:
    tap = Tap()
    services.wrap_transport = tap.wrap
    trial, is_reachable = Trial(services, tap, patience_seconds), True
    for name, check in checks.CHECKS.items():
        tap.outcomes, tap.to_drop = [], None
        status: Status = "fail"
        try:
            if not is_reachable:
                raise Skipped("It needs a provider that answers and accepts the key.")
            status, detail = "pass", await check(trial)
        except Skipped as reason:
            status, detail = "skipped", str(reason)
        except (Failed, Refusal) as failure:
            detail = failure.detail if isinstance(failure, Refusal) else str(failure)
            is_reachable = check is not checks.account
        except (KeyError, TypeError, AttributeError) as error:
            detail = f"An answer does not have Stripe's shape ({error!r})."
        yield _result(name, status, detail.strip(), [reply for reply in tap.outcomes if isinstance(reply, Reply)])


def _result(name: str, status: Status, detail: str, replies: list[Reply]) -> CheckResult:
    """Quotes the last error or, if there was none, the last answer."""
    refused = [reply for reply in replies if reply.status != 200]
    quoted = next(reversed(refused or replies), None)
    return CheckResult(
        name=name,
        status=status,
        detail=detail,
        provider_message=(quoted and errors.message_of(quoted)) or None,
        request_id=quoted.request_id if quoted else None,
        missing_permissions=sorted({name for reply in refused for name in errors.missing_permissions(reply)}),
    )

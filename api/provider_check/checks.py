"""The checks, on Stripe's documented test cards. Each is judged by the provider's books, and says what it found."""

from collections.abc import Awaitable, Callable
from datetime import timedelta

from api.provider_check.trial import ACTOR, AMOUNT, CALLER, Failed, Skipped, Trial
from api.workflows.reconcile import ReconciliationRun, reconcile
from ledger.domain.money import EXPONENTS
from ledger.domain.payment import Charge
from ledger.payments.requests import Cancel, Capture
from ledger.providers.interface import Created, Unknown
from ledger.providers.stripe.account import READ_ACCOUNT
from ledger.providers.stripe.units import to_stripe, why_inexpressible
from ledger.reconciling.rules import DIFFERENCES
from ledger.reconciling.views import FindingView
from projections.books.reconciliations import read_reconciliation
from projections.engine.reader import MAX_LIMIT

_PART = 30_000
_REFUNDS = (10_000, 15_000)
# Between this machine's clock and the provider's.
_CLOCK_MARGIN = timedelta(minutes=5)


async def account(trial: Trial) -> str:
    reply = await trial.ask(READ_ACCOUNT)
    if reply.status == 401:
        raise Failed("The provider does not accept the key.")
    if reply.status != 200:
        raise Skipped("The account cannot be read, so a ledger may not notice another account's key.")
    currency = str(reply.body.get("default_currency")).upper()
    if currency in EXPONENTS and not why_inexpressible(AMOUNT, currency):
        trial.currency = currency
    return f"The key is for {reply.body.get('id')}. Charging in {trial.currency}."


async def charge(trial: Trial) -> str:
    paid = await trial.settle(await trial.order("charge"), "succeeded")
    await _require_taken(trial, paid, AMOUNT)
    trial.first_charge = paid
    return f"{paid.provider_payment_id} took the amount, once."


async def same_order(trial: Trial) -> str:
    first = _first_charge(trial)
    if await trial.order("charge") != first.id:
        raise Failed("The ledger made a second charge.")
    provider = await trial.services.provider()

    async def replayed() -> bool:
        again = await provider.create(first, trial.services.settings.provider_timeout)
        if isinstance(again, Unknown):
            return False
        if not isinstance(again, Created) or again.report.payment_id != first.provider_payment_id:
            raise Failed("The provider did not give its first answer to a repeated idempotency key.")
        if not again.replayed:
            raise Failed("The provider did not mark its repeated answer with Idempotent-Replayed.")
        return True

    if not await trial.eventually(replayed):
        raise Failed("The provider did not answer the repeated call.")
    await _require_taken(trial, first, AMOUNT)
    return "The ledger gave the first charge, and the provider replayed its first answer."


async def decline(trial: Trial) -> str:
    declined = await trial.settle(await trial.order("decline", "pm_card_visa_chargeDeclined"), "failed")
    if not declined.failure or declined.failure.code != "card_declined":
        raise Failed(f"It failed as {declined.failure and declined.failure.code}, not as card_declined.")
    await _require_canceled(trial, declined)
    await _require_taken(trial, await trial.settle(await trial.order("decline"), "succeeded"), AMOUNT)
    return "The declined payment was closed, and the second card paid."


async def challenge(trial: Trial) -> str:
    present = {"customer_present": True, "return_url": "https://example.com/done"}
    charge_id = await trial.order("challenge", "pm_card_threeDSecure2Required", **present)
    waiting = await trial.settle(charge_id, "requires_action")
    provider = await trial.services.provider()
    action = await provider.customer_action(waiting, trial.services.settings.provider_timeout)
    if not isinstance(action, dict) or not action["client_secret"] or not action["next_action"]:
        raise Failed("The provider gave nothing that a browser could go on with.")
    await trial.services.payments.cancel(CALLER, charge_id, Cancel())
    await trial.until(charge_id, lambda charge: not charge.is_open, "cancellation")
    await _require_canceled(trial, await trial.settle(charge_id, "canceled"))
    return f"It waited for the customer ({action['next_action'].get('type')}), and was cancelled."


async def hold(trial: Trial) -> str:
    held = await trial.settle(await trial.order("hold", capture=False), "authorized")
    await _require_taken(trial, held)
    await trial.services.payments.capture(CALLER, held.id, Capture(amount=_PART))
    await _require_taken(trial, await trial.settle(held.id, "succeeded"), _PART)
    return "The hold took nothing, and the capture only its part."


async def refunds(trial: Trial) -> str:
    paid = _first_charge(trial)
    for amount in _REFUNDS:
        await trial.refund(paid.id, amount)
    await _require_refunded(trial, paid, *_REFUNDS)
    return "Each went back once, for its amount."


async def dispute(trial: Trial) -> str:
    paid = await trial.settle(await trial.order("dispute", "pm_card_createDispute"), "succeeded")
    disputed = await trial.until(
        paid.id, lambda charge: any(dispute.funds_withdrawn for dispute in charge.disputes), "chargeback", refresh=True
    )
    if not disputed.is_blocked_by_dispute:
        raise Failed("The provider calls a charge refundable whose funds it has withdrawn.")
    return f"{disputed.disputes[0].id} withdrew the funds, and blocks refunds."


async def dropped_answer(trial: Trial) -> str:
    trial.tap.to_drop = "/confirm"
    paid = await trial.settle(await trial.order("dropped"), "succeeded")
    await _require_taken(trial, paid, AMOUNT)
    trial.tap.to_drop = "/refunds"
    await trial.refund(paid.id, _REFUNDS[0])
    await _require_refunded(trial, paid, _REFUNDS[0])
    return "The answers to a charge and a refund were thrown away. Each was found, and made once."


async def reconciliation(trial: Trial) -> str:
    charges = [(await trial.services.log.find(charge_id))[1] for charge_id in set(trial.charge_ids)]
    movements = sum(
        1 + sum(refund.phase == "succeeded" for refund in paid.refunds) + sum(d.funds_withdrawn for d in paid.disputes)
        for paid in charges
        if paid.phase == "succeeded"
    )
    if not movements:
        raise Skipped("Nothing was charged.")
    findings: list[FindingView] = []

    async def booked() -> bool:
        findings[:] = await _reconcile(trial)
        for finding in findings:
            if finding.outcome in DIFFERENCES:
                raise Failed(f"{finding.provider_id}: the ledger has {finding.ours}, the provider {finding.theirs}.")
        return sum(finding.kind == "settlement" and finding.outcome == "matched" for finding in findings) >= movements

    if not await trial.eventually(booked):
        raise Skipped("Nothing differs, but some balance entries have not appeared. Stripe can take an hour over them.")
    matched = sum(finding.outcome == "matched" for finding in findings)
    return f"{matched} charges, refunds, disputes and balance entries match. The rest of the account was left out."


CHECKS: dict[str, Callable[[Trial], Awaitable[str]]] = {
    "The account": account,
    "A charge": charge,
    "The same order again": same_order,
    "A decline, then a second card": decline,
    "3-D Secure, cancelled": challenge,
    "A hold, captured in part": hold,
    "Two refunds": refunds,
    "A dispute": dispute,
    "A dropped answer": dropped_answer,
    "Reconciliation": reconciliation,
}


def _first_charge(trial: Trial) -> Charge:
    if trial.first_charge is None:
        raise Skipped("It needs the first charge.")
    return trial.first_charge


async def _require_taken(trial: Trial, charge: Charge, *amounts: int) -> None:
    taken = [made["amount_captured"] for made in await trial.listed("charges", charge) if made["amount_captured"]]
    _require_amounts(trial, "captured", taken, amounts)


async def _require_refunded(trial: Trial, charge: Charge, *amounts: int) -> None:
    _require_amounts(trial, "refunded", [made["amount"] for made in await trial.listed("refunds", charge)], amounts)


def _require_amounts(trial: Trial, verb: str, found: list[int], amounts: tuple[int, ...]) -> None:
    if sorted(found) != (expected := sorted(to_stripe(amount, trial.currency) for amount in amounts)):
        raise Failed(f"The provider {verb} {found}, not {expected} (in its minor units).")


async def _require_canceled(trial: Trial, charge: Charge) -> None:
    if (status := (await trial.read(f"payment_intents/{charge.provider_payment_id}"))["status"]) != "canceled":
        raise Failed(f"{charge.provider_payment_id} is still {status} at the provider.")
    await _require_taken(trial, charge)


async def _reconcile(trial: Trial) -> list[FindingView]:
    """What a scheduled run finds about this ledger's own charges."""
    services = trial.services
    run = ReconciliationRun(ACTOR, trial.began_at - _CLOCK_MARGIN, services.log.now() + _CLOCK_MARGIN, scheduled=True)
    result = await reconcile(services, run)
    if result.status == "failed":
        raise Failed(result.summary)
    findings, cursor = [], None
    while True:
        page = await read_reconciliation(services.database, result.id, None, MAX_LIMIT, cursor)
        findings += [finding for finding in page.data if finding.charge]
        if not (cursor := page.next_cursor):
            return findings

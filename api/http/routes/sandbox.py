"""Playing the customer, the bank and the dashboard on a sandbox ledger."""

from datetime import datetime
from random import Random
from typing import Annotated

from pydantic import ConfigDict, Field, StrictBool

from api.http.guards import Call, Routes
from ledger.access.rules import Permission
from ledger.domain import ids
from ledger.domain.refusals import Code, Refusal
from ledger.payments.requests import AmountOrAll
from ledger.payments.views import ChargeView, charge_view
from ledger.providers.stripe.sandbox import past_trade
from ledger.providers.stripe.sandbox.books import SandboxError
from ledger.providers.stripe.sandbox.happenings import Happening
from ledger.providers.stripe.units import to_stripe
from ledger.service.requests import Body, Currency
from ledger.service.runner import Answer, Plan
from ledger.service.views import View
from projections.books.periods import month

routes = Routes("Sandbox")


class Play(Body):
    model_config = ConfigDict(json_schema_extra={"examples": [{"happening": "pass_challenge"}]})

    happening: Happening
    amount: AmountOrAll = Field(None, description="For a happening that moves a part. By default, all.")
    payment_method: Annotated[str, Field(pattern=r"^[A-Za-z0-9_]{1,255}$")] | None = Field(
        None, description="The card for `pay_in_browser`. By default, one that succeeds."
    )
    webhook: StrictBool = Field(True, description="False loses the webhook, so the ledger must find out by looking.")


class PastTrade(Body):
    model_config = ConfigDict(json_schema_extra={"examples": [{"months": 2, "payments": 200, "currency": "ZAR"}]})

    months: Annotated[int, Field(strict=True, ge=1, le=12)] = Field(2, description="Whole months before this one.")
    payments: Annotated[int, Field(strict=True, ge=1, le=2000)] = Field(200, description="In all, up to today.")
    currency: Currency = "USD"


class PastTradeView(View):
    since: datetime
    payments: int


@routes.command(
    "/v1/sandbox/charges/{charge_id}",
    Permission.CHARGE,
    ChargeView,
    {202: "The charge as it was. The sandbox's webhook is on its way."},
    (Code.SANDBOX_REFUSED,),
)
async def play_in_sandbox(call: Call, charge_id: str, body: Play) -> Answer:
    """Makes something happen to the charge at the sandbox, behind the ledger's back."""
    services = call.services
    _require_sandbox(call)
    payment, charge = await services.payments.find_charge(charge_id)

    async def plan() -> Plan:
        return Plan([], Answer.of(202, charge_view(payment, charge, services.mode), f"/v1/charges/{charge.id}"))

    if not await services.store.stored_answer(call.caller.key or ""):
        if not (subject_id := charge.session_id or charge.provider_payment_id or charge.provider_charge_id):
            raise Refusal(Code.SANDBOX_REFUSED, f"The charge is {charge.status}, and has not reached the sandbox.")
        amount = body.amount and to_stripe(body.amount, charge.currency)
        try:
            services.sandbox.play(
                body.happening, subject_id, amount, body.webhook, call.caller.key, body.payment_method
            )
        except SandboxError as rejection:
            raise Refusal(Code.SANDBOX_REFUSED, str(rejection)) from None
    return await services.log.command(call.caller, plan)


@routes.command(
    "/v1/sandbox/past-trade",
    Permission.ADMINISTER,
    PastTradeView,
    {201: "The sandbox has the trade. `onceledger reconcile --from SINCE --adopt` brings it into the books."},
    (Code.NOT_FOUND,),
)
async def add_past_trade(call: Call, body: PastTrade) -> Answer:
    """Gives the sandbox months of other code's payments, refunds, disputes and payouts, to rehearse a month's end."""
    _require_sandbox(call)
    services, key = call.services, call.caller.key or ""
    now, zone = services.log.now(), services.settings.timezone
    today = now.astimezone(zone)
    year, number = divmod(today.year * 12 + today.month - 1 - body.months, 12)
    since = month(f"{year}-{number + 1}", zone).start or now

    async def plan() -> Plan:
        view = PastTradeView(since=since, payments=body.payments)
        return Plan([], Answer.of(201, view, "/v1/reconciliations"))

    if not await services.store.stored_answer(key):
        prefix = ids.derive("past", key)[:9] + "-"
        steps = past_trade.script(Random(key), since.timestamp(), now.timestamp(), body.payments, body.currency, prefix)
        services.sandbox.add_past_trade(steps, key)
    return await services.log.command(call.caller, plan)


def _require_sandbox(call: Call) -> None:
    if (mode := call.services.mode) != "sandbox":
        raise Refusal(Code.NOT_FOUND, f"This is a {mode} ledger, which has no sandbox.")

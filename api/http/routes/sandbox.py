"""Playing the customer, the bank and the dashboard on a sandbox ledger."""

from pydantic import ConfigDict, Field, StrictBool

from api.http.routing import Call, Routes
from ledger.domain.access import Permission
from ledger.domain.refusals import Code, Refusal
from ledger.providers.sandbox.books import Rejection
from ledger.providers.sandbox.happenings import Happening
from ledger.providers.stripe.units import to_stripe
from ledger.service.log import Answer, Plan
from ledger.service.requests import Amount, Body
from ledger.service.views import ChargeView, charge_view

routes = Routes("Sandbox")
router = routes.router


class Play(Body):
    model_config = ConfigDict(json_schema_extra={"examples": [{"happening": "pass_challenge"}]})

    happening: Happening
    amount: Amount | None = Field(None, description="For a refund or capture in the dashboard. By default, all.")
    webhook: StrictBool = Field(True, description="False loses the webhook, so the ledger must find out by looking.")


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
    if services.mode != "sandbox":
        raise Refusal(Code.NOT_FOUND, f"This is a {services.mode} ledger, which has no sandbox.")
    payment, charge = await services.payments.find_charge(charge_id)

    async def plan() -> Plan:
        return Plan([], Answer.of(202, charge_view(payment, charge), f"/v1/charges/{charge_id}"))

    if not await services.store.stored_answer(call.caller.key or ""):
        if not (subject_id := charge.provider_payment_id or charge.provider_charge_id):
            raise Refusal(Code.SANDBOX_REFUSED, f"The charge is {charge.status}, and has not reached the sandbox.")
        amount = body.amount and to_stripe(body.amount, charge.currency)
        try:
            services.sandbox.play(body.happening, subject_id, amount, body.webhook, call.caller.key)
        except Rejection as rejection:
            raise Refusal(Code.SANDBOX_REFUSED, str(rejection)) from None
    return await services.log.command(call.caller, plan)

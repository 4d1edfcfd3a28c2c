"""Orders, by their references."""

from pydantic import Field

from api.http.guards import Call, Routes
from ledger.access.rules import Permission
from ledger.domain import ids
from ledger.domain.orders import OrderState, standing
from ledger.domain.refusals import Code, Refusal
from ledger.domain.values import Failure
from ledger.payments.names import stored_reference
from ledger.payments.views import ChargeView, charge_view
from ledger.service.requests import Name
from ledger.service.views import View

routes = Routes("Charges")


class ReferenceView(View):
    reference: str
    state: OrderState = Field(description="`refunded` once all the money has gone back or is going back.")
    charge: str | None = Field(description="The charge that decides the state. Null if there has been none.")
    version: int = Field(description="Grows with every event of the reference. A restore can take it back.")
    amount: int | None = Field(description="What that charge captured or, until it has, what it asks for.")
    currency: str | None
    customer: str | None = Field(description="That charge's. If other code made it, null or none of yours.")
    attempts: list[ChargeView] = Field(description="Every charge under the reference, in the order recorded.")
    last_failure: Failure | None
    can_retry: bool = Field(description="No charge holds the reference. A card can still be `do_not_retry`.")


@routes.query("/v1/references/{reference:path}", Permission.READ_CHARGES, [Code.CATCHING_UP])
async def get_reference(call: Call, reference: Name) -> ReferenceView:
    """The order as a whole, always current. Compare its amount, currency and customer with yours before you fulfil."""
    hold = await call.services.store.holds.read()
    payment = await call.services.log.load(ids.payment_stream(await stored_reference(call.services.store, reference)))
    state, charge = standing(payment)
    if hold and state == "unpaid":
        detail = "The ledger has yet to learn whether it has forgotten a payment for this order. Ask again shortly."
        raise Refusal(Code.CATCHING_UP, detail)
    attempts = [charge_view(payment, each, call.services.mode) for each in payment.charges]
    return ReferenceView(
        reference=reference,
        state=state,
        charge=charge.id if charge else None,
        version=payment.version,
        amount=(charge.amount_captured or charge.terms.amount) if charge else None,
        currency=charge.currency if charge else None,
        customer=charge.terms.customer if charge else None,
        attempts=attempts,
        last_failure=next((attempt.failure for attempt in reversed(attempts) if attempt.failure), None),
        can_retry=state == "unpaid",
    )

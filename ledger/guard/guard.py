"""The way in: what becomes of each call. It reaches the outside only through its `GuardContext`."""

from datetime import datetime
from typing import NamedTuple

from ledger.domain.refusals import Refusal
from ledger.guard import params
from ledger.guard.changing import change
from ledger.guard.creating import create
from ledger.guard.errors import GuardError, outcome_unknown, past_refund_limit
from ledger.guard.forms import Form, parse_form
from ledger.guard.refunding import create_refund
from ledger.guard.routes import Route, route_of
from ledger.guard.run import GuardContext, GuardedCall, require_running
from ledger.providers.interface import Unknown
from ledger.providers.stripe.transport import RawReply, RawRequest
from ledger.refund_limits.streams import RefundLimits

NO_ROUTE = Route("other")
# As long as Stripe's own libraries wait.
_FORWARD_SECONDS = 80


class Handled(NamedTuple):
    reply: RawReply
    route: Route
    outcome: str  # forwarded, unguarded, other_account, guarded, reused, replaced, repeat, or an error's code
    earlier: datetime | None = None  # when the payment or refund that stood in the way was made


class Guard:
    def __init__(self, context: GuardContext) -> None:
        self.context = context
        self._rules = context.rules

    async def handle(self, actor: str, request: RawRequest, limits: RefundLimits | None = None) -> Handled:
        """`actor` has been let in, and `limits` is given if its key has a refund limit.

        Run this to its end even if the caller hangs up, though it is safe to stop.
        """
        route = NO_ROUTE
        try:
            route = route_of(request.method, request.path)
            reply, outcome = await self._handle(actor, request, route, limits)
            return Handled(reply, route, outcome)
        except Refusal as refusal:
            error = GuardError.of(refusal)
        except GuardError as raised:
            error = raised
        return Handled(error.reply(), route, error.code, error.earlier)

    async def _handle(
        self, actor: str, request: RawRequest, route: Route, limits: RefundLimits | None
    ) -> tuple[RawReply, str]:
        if route.area and route.area not in self._rules.allowed:
            message = f"The guard does not pass writes to {route.area} unless ONCELEDGER_GUARD_ALLOW lists them."
            raise GuardError(403, "forbidden", message)
        if self._is_for_another_account(request):
            return await self._forward(request, route, limits), "other_account"
        if route.kind == "other" or self._rules.mode == "watch":
            return await self._forward(request, route, limits), "unguarded" if route.moves else "forwarded"
        form = parse_form(request.query, request.body)
        params.refuse_card_numbers(form)
        if not is_guarded(route, form):
            route = route._replace(moves=None) if form.get("mode") == "setup" else route
            as_read = request._replace(query=b"", body=form.encode())
            return await self._forward(as_read, route, limits), "unguarded" if route.moves else "forwarded"
        call = GuardedCall(self.context, actor, request, form, limits)
        try:
            return await _run(call, route), call.outcome
        except Refusal as refusal:
            if call.may_have_moved_money and refusal.code.is_temporary:
                raise outcome_unknown("The ledger could not record what Stripe did.") from None
            raise

    def _is_for_another_account(self, request: RawRequest) -> bool:
        named = (request.headers.get(name, "").strip() for name in ("stripe-account", "stripe-context"))
        return any(account and account != self._rules.account_id for account in named)

    async def _forward(self, request: RawRequest, route: Route, limits: RefundLimits | None) -> RawReply:
        if limits and route.moves == "refunds":
            raise past_refund_limit("This key has a refund limit, and the guard cannot count this call against it.")
        if route.moves and self._rules.mode == "enforce":
            await require_running(self.context, route.moves)
        reply = await self.context.stripe.forward(request, _FORWARD_SECONDS)
        # A library might follow a redirect, and take the ledger's key along.
        if isinstance(reply, Unknown) or 300 <= reply.status < 400:
            raise _unanswered(request)
        return reply


def is_guarded(route: Route, form: Form) -> bool:
    if route.kind == "create_session":
        return (form.get("mode") or "payment").strip().lower() not in ("subscription", "setup")
    if route.kind == "create_refund":  # one from a customer's balance names no payment
        return bool(route.object_id or form.get("payment_intent") or form.get("charge"))
    return route.kind != "other"


async def _run(call: GuardedCall, route: Route) -> RawReply:
    match route.kind:
        case "create_intent" | "create_session":
            return await create(call, is_session=route.kind == "create_session")
        case "create_refund":
            return await create_refund(call, route.object_id)
        case _:
            return await change(call, route)


def _unanswered(request: RawRequest) -> GuardError:
    if request.method == "POST" and not request.headers.get("idempotency-key"):
        message = "Stripe gave no clear answer, and may have carried the call out. Look before sending it again."
        return GuardError(503, "outcome_unknown", message, should_retry=False)
    return outcome_unknown()

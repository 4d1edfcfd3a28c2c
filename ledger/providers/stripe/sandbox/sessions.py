"""Checkout Sessions, as Stripe keeps them. One has no intent until its customer first tries to pay."""

from ledger.providers.stripe.sandbox import intents
from ledger.providers.stripe.sandbox.books import Books, SandboxError
from ledger.providers.stripe.sandbox.cards import behaviour
from ledger.providers.stripe.sandbox.forms import with_metadata
from ledger.providers.stripe.transport import Json

KIND = "checkout.session"

_SHORTEST_SECONDS = 30 * 60
_LONGEST_SECONDS = 24 * 3600
_KEPT = ("after_expiration", "cancel_url", "client_reference_id", "customer", "customer_email", "success_url")


def create(books: Books, params: Json) -> Json:
    now, mode, ui_mode = int(books.clock()), params["mode"], params.get("ui_mode", "hosted_page")
    expires_at = int(params.get("expires_at", now + _LONGEST_SECONDS))
    if not _SHORTEST_SECONDS <= expires_at - now <= _LONGEST_SECONDS:
        raise SandboxError(400, None, "expires_at must be from 30 minutes to 24 hours away.", param="expires_at")
    lines = [] if mode == "setup" else [_line(item) for item in params["line_items"]]
    if len({line["currency"] for line in lines}) > 1:
        raise SandboxError(400, None, "All line items must be in one currency.", param="line_items")
    subtotal = sum(line["amount_total"] for line in lines)
    percent_off = sum(_number_in(discount["coupon"], "coupon") for discount in params.get("discounts", ()))
    total = subtotal * max(100 - percent_off, 0) // 100
    if total:
        intents.require_chargeable(total)
    session = books.add(
        KIND,
        "cs_test",
        mode=mode,
        ui_mode=ui_mode,
        status="open",
        payment_status="unpaid" if total else "no_payment_required",
        payment_intent=None,
        amount_subtotal=subtotal if lines else None,
        amount_total=total if lines else None,
        currency=lines[0]["currency"] if lines else params.get("currency"),
        expires_at=expires_at,
        metadata=with_metadata({}, params),
        **{name: params.get(name) for name in _KEPT},
    )
    # What Stripe knows of a Session and does not show on it.
    unshown = {"line_items": lines, "intent": params.get("payment_intent_data", {})}
    books.objects.put({"object": "basket", "id": session["id"], **unshown})
    books.later(expires_at - now, "expire_session", session)
    if ui_mode in ("hosted_page", "hosted"):
        return books.change(session, url=f"https://checkout.example/pay/{session['id']}", client_secret=None)
    return books.change(session, url=None, client_secret=f"{session['id']}_secret_sandbox")


def update(books: Books, session: Json, params: Json) -> Json:
    return books.change(session, metadata=with_metadata(session, params))


def line_items(books: Books, session: Json) -> Json:
    return {"object": "list", "data": books.get("basket", session["id"])["line_items"], "has_more": False}


def expire(books: Books, session: Json) -> Json:
    _require_open(session)
    intent = books.objects.get("payment_intent", session["payment_intent"] or "")
    if intent and intent["status"] != "canceled":
        intents.cancel(books, intent, {"cancellation_reason": "expired"})
    return _announce(books, session, "expired", status="expired", url=None)


def pay(books: Books, session: Json, payment_method: str, amount: int | None) -> None:
    """`amount` is the total once the customer has chosen shipping or typed a promotion code on the page."""
    _require_open(session)
    if session["mode"] != "payment":
        raise SandboxError(400, None, "The sandbox has no subscriptions, and saves no cards.")
    total = session["amount_total"] if amount is None else amount
    if not total:
        free = {"amount_total": 0, "payment_status": "no_payment_required"}
        _announce(books, session, "completed", status="complete", url=None, **free)
        return
    if session["payment_intent"]:
        intent = intents.update(books, books.get("payment_intent", session["payment_intent"]), {"amount": total})
    else:
        terms = {"amount": total, "currency": session["currency"], "customer": session["customer"]}
        intent = intents.create(books, books.get("basket", session["id"])["intent"] | terms)
        books.objects.put({"object": "session_of", "id": intent["id"], "session": session["id"]})
    books.change(session, payment_intent=intent["id"], amount_total=total, payment_status="unpaid")
    intents.confirm_in_browser(books, intent, payment_method)
    follow_intent(books, intent["id"])


def of_intent(books: Books, intent_id: str) -> Json | None:
    link = books.objects.get("session_of", intent_id)
    return link and books.get(KIND, link["session"])


def follow_intent(books: Books, intent_id: str) -> None:
    """Brings a Session up to date with its intent. A declined card or an open challenge leaves the page open."""
    if not (link := books.objects.get("session_of", intent_id)):
        return
    session, intent = books.get(KIND, link["session"]), books.get("payment_intent", intent_id)
    status = intent["status"]
    is_delayed = status == "processing" or (status == "requires_action" and behaviour(intent["payment_method"]).voucher)
    paid = "paid" if status == "succeeded" else "unpaid"
    if session["status"] == "open" and (is_delayed or status in ("succeeded", "requires_capture")):
        _announce(books, session, "completed", status="complete", payment_status=paid, url=None)
        books.change(link, is_delayed=is_delayed)
    elif link.get("is_delayed") and not is_delayed:
        outcome = "succeeded" if status in ("succeeded", "requires_capture") else "failed"
        _announce(books, session, f"async_payment_{outcome}", payment_status=paid)
        books.change(link, is_delayed=False)
    elif session["status"] == "complete":
        books.change(session, payment_status=paid)


def refuse_if_made_by_checkout(books: Books, intent: Json) -> None:
    """Only the page confirms a Session's intent, and only a hold can be cancelled without expiring the Session."""
    if intent["status"] != "requires_capture" and of_intent(books, intent["id"]):
        raise SandboxError(400, None, "That cannot be done to a payment that Checkout made. Expire its Session.")


def _line(item: Json) -> Json:
    price = item.get("price_data") or {"currency": "usd", "unit_amount": _number_in(item["price"], "price")}
    quantity = int(item["quantity"])
    return {
        "object": "item",
        "description": price.get("product_data", {}).get("name"),
        "currency": price["currency"].lower(),
        "quantity": quantity,
        "amount_total": int(price["unit_amount"]) * quantity,
    }


def _number_in(name: str, kind: str) -> int:
    """The sandbox has no catalogue: `price_1500` costs 15 dollars, and `coupon_20` takes off 20%."""
    if not (number := name.removeprefix(f"{kind}_")).isdecimal():
        raise SandboxError(400, "resource_missing", f"No such {kind}: {name}")
    return int(number)


def _announce(books: Books, session: Json, event: str, **fields: object) -> Json:
    session = books.change(session, **fields)
    books.announce(f"{KIND}.{event}", session)
    return session


def _require_open(session: Json) -> None:
    if session["status"] != "open":
        raise SandboxError(400, None, f"That cannot be done to a Checkout Session that is {session['status']}.")

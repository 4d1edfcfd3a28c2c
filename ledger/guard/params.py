"""What the guard reads from a call's parameters, and how it divides and marks them."""

import hmac
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from ledger.domain.money import MAX_AMOUNT
from ledger.domain.references import OWN_REFERENCE_KEY, PLACEHOLDERS, USUAL_REFERENCE_KEYS
from ledger.domain.text import holds_email, masked
from ledger.domain.values import Digests, Terms
from ledger.guard.errors import GuardError, unreadable
from ledger.guard.forms import Form
from ledger.guard.routes import Area
from ledger.providers.stripe.params import MARK_PREFIX
from ledger.providers.stripe.units import from_stripe

METHOD = ("payment_method", "payment_method_data", "source")
# Stripe takes these only with a confirm, or reads them only then.
CONFIRMS_OWN = (
    "off_session",
    "error_on_requires_action",
    "mandate",
    "mandate_data",
    "return_url",
    "confirmation_token",
    "use_stripe_sdk",
    "radar_options",
    "amount_to_confirm",
    "payment_method_options[blik][code]",
    "payment_method_options[card][cvc_token]",
    "payment_method_options[card][installments][plan]",
    "payment_method_options[card][moto]",
    "payment_method_options[card][network]",
    "payment_method_options[card][three_d_secure]",
)
SESSION_METADATA = ("metadata", "payment_intent_data[metadata]")
NO_CURRENCY = "XXX"  # ISO 4217's own code for none

_NO_TERMS = ("expand", "expires_at")
_CARD_NUMBER = re.compile(r"(?:^(?:card|source)|\[card\])\[(?:number|cvc)\]$")
_PROVIDER_ID = re.compile(r"[a-z]+_(?!.*_secret_)\w{1,250}", re.ASCII)
_MAX_REFERENCE = 500


@dataclass(frozen=True, slots=True)
class GuardRules:
    """The settings that decide what becomes of a call."""

    mode: Literal["watch", "enforce"]
    secret: bytes = field(repr=False)  # keys the digests, so that a reader of the log cannot test a guess at an address
    reference_key: str | None = None
    ignored: tuple[str, ...] = ()
    allowed: tuple[Area, ...] = ()
    account_id: str | None = None  # the ledger's own, at Stripe

    @property
    def reference_keys(self) -> tuple[str, ...]:
        return OWN_REFERENCE_KEY, *filter(None, [self.reference_key]), *USUAL_REFERENCE_KEYS

    def digest(self, purpose: str, form: Form) -> str:
        return hmac.digest(self.secret, purpose.encode() + b"\0" + form.in_order().encode(), "sha256").hex()[:32]

    def compared(self, form: Form) -> Form:
        """The parameters that tell one call from another."""
        return form.without(*_NO_TERMS, *self.ignored)

    def terms_in(self, form: Form, is_session: bool) -> Form:
        return self.compared(form) if is_session else self.compared(form).without("confirm", *METHOD, *CONFIRMS_OWN)

    def digests(self, form: Form, is_session: bool) -> Digests:
        kind = "session" if is_session else "intent"
        call = self.compared(form).without("confirm").plus({"confirm": "true"} if confirms(form) else {})
        return Digests(terms=self.digest(kind, self.terms_in(form, is_session)), call=self.digest(kind, call))

    def reference_in(self, form: Form, is_session: bool) -> str | None:
        places = [form.hash_of(name) for name in (SESSION_METADATA if is_session else ("metadata",))]
        if is_session and self.reference_key == "client_reference_id":
            places.append(dict(form.only(self.reference_key).fields))
        return self.reference_among(*places)

    def reference_among(self, *places: Mapping[str, str]) -> str | None:
        values = (place.get(key, "").strip() for key in self.reference_keys for place in places)
        return next((value for value in values if value not in PLACEHOLDERS), None)


def require_reference(reference: str | None) -> str:
    if reference is None:
        message = (
            "Nothing was sent, as the call names no order. Put the order's id in metadata[order_id], or name your own "
            "metadata key in ONCELEDGER_REFERENCE_KEY. A placeholder such as `undefined` is no id."
        )
        raise GuardError(400, "reference_required", message, "metadata")
    return checked_name("The order's id", reference)


def checked_name(what: str, name: str) -> str:
    if len(name) > _MAX_REFERENCE or not name.isprintable():
        message = f"{what} must be at most {_MAX_REFERENCE} printable characters."
        raise GuardError(400, "invalid_request", message, "metadata")
    return name


def refuse_card_numbers(form: Form) -> None:
    if name := next((name for name, _ in form.fields if _CARD_NUMBER.search(name)), None):
        message = "Card numbers may not pass through the guard. Send a payment method's id or a token."
        raise GuardError(400, "card_number_refused", message, name)


def refuse_recovery(form: Form) -> None:
    if _flag(form, "after_expiration[recovery][enabled]"):
        message = "A recovery link makes a payable copy of an expired page, which the guard cannot see. Leave it out."
        raise GuardError(400, "recovery_refused", message, "after_expiration[recovery]")


def confirms(form: Form) -> bool:
    return _flag(form, "confirm")


def captures_a_part(form: Form) -> bool:
    """It leaves the rest of the hold to be captured."""
    return not _flag(form, "final_capture", default="true")


def _flag(form: Form, name: str, default: str = "false") -> bool:
    if (value := (form.get(name) or default).lower()) not in ("true", "false"):
        raise unreadable(name, "must be true or false")
    return value == "true"


def amount_in(form: Form, currency: str) -> int | None:
    if (given := form.get("amount")) is None:
        return None
    if not re.fullmatch(r"[0-9]{1,15}", given) or not 0 < (amount := from_stripe(int(given), currency)) <= MAX_AMOUNT:
        raise unreadable("amount", "must be a whole number above zero, of at most twelve digits")
    return amount


def terms_of(form: Form, is_session: bool, payer: str | None) -> Terms:
    """What the ledger shows of a create. A Session's amount is known only from Stripe's answer."""
    currency = (form.get("currency") or form.get("line_items[0][price_data][currency]") or "").upper()
    if not re.fullmatch(r"[A-Z]{3}", currency):
        if not is_session:
            raise unreadable("currency", "must be a code of three letters")
        currency = NO_CURRENCY
    if (amount := 0 if is_session else amount_in(form, currency)) is None:
        raise unreadable("amount", "is required")
    inner = "payment_intent_data[{}]" if is_session else "{}"
    description = form.get(inner.format("description"))
    return Terms(
        amount=amount,
        currency=currency,
        provider_customer=provider_id(form.get("customer")),
        payment_method=provider_id(form.get("payment_method")),
        payer=payer,
        description=masked(description[:1000]) if description else None,
        capture=form.get(inner.format("capture_method")) != "manual",
    )


def provider_id(value: str | None) -> str | None:
    """Anything else may be a mistake that must not be stored, such as a client secret."""
    return value if value and _PROVIDER_ID.fullmatch(value) else None


def email_in(form: Form) -> str | None:
    names = ("receipt_email", "customer_email", "payment_intent_data[receipt_email]")
    emails = ((form.get(name) or "").strip() for name in names)
    return next((email for email in emails if len(email) <= 254 and holds_email(email)), None)


def create_part(form: Form) -> Form:
    """Moves no money. A payment method goes with the confirm, if there is one, so that it is made only once."""
    return form.without("confirm", *METHOD, *CONFIRMS_OWN) if confirms(form) else form.without("confirm")


def confirm_part(form: Form) -> Form:
    return form.only(*METHOD, *CONFIRMS_OWN, "payment_method_options", "expand")


def unmarked(form: Form, *places: str) -> Form:
    """Code that copies an object's metadata copies our mark with it. The reference is the shop's to give."""
    ours = tuple(f"{place}[{MARK_PREFIX}" for place in places)
    return form.where(lambda name: not name.startswith(ours) or name.endswith(f"[{OWN_REFERENCE_KEY}]"))


def marked(form: Form, mark: Mapping[str, str], *places: str) -> Form:
    # An empty value stands for an empty hash, and cannot stand beside a key of it.
    empty = {(place, "") for place in (*places, *(place.partition("[")[0] for place in places))}
    form = unmarked(form, *places).without(*(f"{place}[{OWN_REFERENCE_KEY}]" for place in places))
    form = Form(tuple(field for field in form.fields if field not in empty))
    return form.plus({f"{place}[{name}]": value for place in places for name, value in mark.items()})

"""API keys."""

import re
from datetime import datetime
from typing import Annotated

import typer

from api.cli.output import local_zone, print_json, print_table, say_or_json, when
from api.cli.running import Actor, AsJson, caller, with_ledger
from api.presenting.display import parse_amount, parse_currency, parse_deadline
from ledger.domain.events.operations import Role
from ledger.domain.money import written
from ledger.domain.refusals import invalid
from ledger.service.runner import utc_now
from ledger.service.views import View

app = typer.Typer(help="Create, list and revoke API keys.", no_args_is_help=True)


class KeyView(View):
    id: str
    name: str
    role: Role
    created_at: datetime
    revoked_at: datetime | None
    expires_at: datetime | None
    refund_limits: dict[str, int]


class NewKeyView(KeyView):
    secret: str


class KeyList(View):
    data: list[KeyView]


@app.command()
def create(
    role: Annotated[Role, typer.Option()],
    name: Annotated[str, typer.Option(help="Recorded with all that the key does.")],
    expires: Annotated[
        str | None, typer.Option(metavar="TIME", help="When it stops working: '2027-06-30 18:00', or '90d' from now.")
    ] = None,
    refund_limit: Annotated[
        list[str] | None,
        typer.Option(
            metavar="AMOUNT",
            help="What it may refund in 24 hours without an admin's approval, such as '5000 ZAR'. Repeat it for each "
            "currency: in any other, every refund needs approval.",
        ),
    ] = None,
    actor: Actor = None,
    as_json: AsJson = False,
) -> None:
    """Make a key. Its secret is shown only this once."""
    expires_at = None if expires is None else parse_deadline("--expires", expires, local_zone(), utc_now())
    limits = _limits(refund_limit or [])
    key, secret = with_ledger(
        lambda services: services.keys.create(caller(actor).actor, name, role, expires_at, limits)
    )
    view = NewKeyView(**dict(KeyView.model_validate(key, from_attributes=True)), secret=secret)
    say_or_json(view, as_json, f"Made the {role} key {name} ({key.id}). Its secret, shown only this once:", secret)


@app.command("list")
def list_keys(as_json: AsJson = False) -> None:
    """List the keys, apart from the one in ONCELEDGER_ADMIN_KEY."""
    found = [KeyView.model_validate(key, from_attributes=True) for key in with_ledger(lambda s: s.keys.all())]
    if as_json:
        print_json(KeyList(data=found))
    else:
        print_table(("Id", "Name", "Role", "Created", "Revoked", "Expires", "Refund limit"), map(_row, found))


@app.command()
def revoke(
    key: Annotated[str, typer.Argument(help="Its id or name.")], actor: Actor = None, as_json: AsJson = False
) -> None:
    """Stop a key from working, on every instance."""
    revoked = with_ledger(lambda services: services.keys.revoke(caller(actor).actor, key))
    view = KeyView.model_validate(revoked, from_attributes=True)
    say_or_json(view, as_json, f"Revoked {view.name} ({view.id}).")


def _row(key: KeyView) -> tuple[str | None, ...]:
    times = (when(moment) if moment else None for moment in (key.created_at, key.revoked_at, key.expires_at))
    limits = ", ".join(written(amount, currency) for currency, amount in key.refund_limits.items())
    return key.id, key.name, key.role, *times, limits


def _limits(typed: list[str]) -> dict[str, int]:
    limits: dict[str, int] = {}
    for text in typed:
        parts = re.fullmatch(r"([0-9]\S*) +([A-Za-z]{3})", text.strip())
        if not parts or not (currency := parse_currency("--refund-limit", parts[2])):
            raise invalid("--refund-limit", 'must be an amount and its currency, such as "5000 ZAR"')
        if currency in limits:
            raise invalid("--refund-limit", f"names {currency} twice")
        limits[currency] = parse_amount("--refund-limit", parts[1], currency)
    return limits

"""API keys."""

from datetime import datetime
from typing import Annotated

import typer

from api.cli.output import print_json, print_table, say_or_json, when
from api.cli.running import Actor, AsJson, caller, with_ledger
from ledger.domain.events.operations import Role
from ledger.service.views import View

app = typer.Typer(help="Create, list and revoke API keys.", no_args_is_help=True)


class KeyView(View):
    id: str
    name: str
    role: Role
    created_at: datetime
    revoked_at: datetime | None


class NewKeyView(KeyView):
    secret: str


class KeyList(View):
    data: list[KeyView]


@app.command()
def create(
    role: Annotated[Role, typer.Option()],
    name: Annotated[str, typer.Option(help="Recorded with all that the key does.")],
    actor: Actor = None,
    as_json: AsJson = False,
) -> None:
    """Make a key. Its secret is shown only this once."""
    key, secret = with_ledger(lambda services: services.keys.create(caller(actor).actor, name, role))
    view = NewKeyView(**dict(KeyView.model_validate(key, from_attributes=True)), secret=secret)
    say_or_json(view, as_json, f"Made the {role} key {name} ({key.id}). Its secret, shown only this once:", secret)


@app.command("list")
def list_keys(as_json: AsJson = False) -> None:
    """List the keys, apart from the one in ONCELEDGER_ADMIN_KEY."""
    found = [KeyView.model_validate(key, from_attributes=True) for key in with_ledger(lambda s: s.keys.all())]
    if as_json:
        print_json(KeyList(data=found))
    else:
        rows = ((k.id, k.name, k.role, when(k.created_at), k.revoked_at and when(k.revoked_at)) for k in found)
        print_table(("Id", "Name", "Role", "Created", "Revoked"), rows)


@app.command()
def revoke(
    key: Annotated[str, typer.Argument(help="Its id or name.")], actor: Actor = None, as_json: AsJson = False
) -> None:
    """Stop a key from working, on every instance."""
    revoked = with_ledger(lambda services: services.keys.revoke(caller(actor).actor, key))
    view = KeyView.model_validate(revoked, from_attributes=True)
    say_or_json(view, as_json, f"Revoked {view.name} ({view.id}).")

"""API keys."""

from datetime import datetime
from typing import Annotated

import typer

from api.cli.output import print_json, print_table, say
from api.cli.running import Actor, AsJson, caller, with_ledger
from api.presenting.display import local_time
from api.settings import load_settings
from ledger.domain.events.operations import Role
from ledger.service.views import View

app = typer.Typer()
keys = typer.Typer(help="Create, list and revoke API keys.", no_args_is_help=True)
app.add_typer(keys, name="keys", rich_help_panel="Run")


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


@keys.command()
def create(
    role: Annotated[Role, typer.Option()],
    name: Annotated[str, typer.Option(help="Recorded with all that the key does.")],
    actor: Actor = None,
    as_json: AsJson = False,
) -> None:
    """Make a key. Its secret is shown only this once."""
    key, secret = with_ledger(lambda services: services.keys.create(caller(actor).actor, name, role))
    if as_json:
        print_json(NewKeyView(**dict(KeyView.model_validate(key, from_attributes=True)), secret=secret))
    else:
        say(f"Made the {role} key {name} ({key.id}). Its secret, shown only this once:")
        say(secret)


@keys.command("list")
def list_keys(as_json: AsJson = False) -> None:
    """List the keys, apart from the one in ONCELEDGER_ADMIN_KEY."""
    found = [KeyView.model_validate(key, from_attributes=True) for key in with_ledger(lambda s: s.keys.all())]
    if as_json:
        print_json(KeyList(data=found))
        return
    zone = load_settings().timezone
    print_table(
        ("Id", "Name", "Role", "Created", "Revoked"),
        (
            (
                k.id,
                k.name,
                k.role,
                local_time(k.created_at, zone),
                k.revoked_at and local_time(k.revoked_at, zone),
            )
            for k in found
        ),
    )


@keys.command()
def revoke(
    key: Annotated[str, typer.Argument(help="Its id or name.")], actor: Actor = None, as_json: AsJson = False
) -> None:
    """Stop a key from working, on every instance."""
    revoked = with_ledger(lambda services: services.keys.revoke(caller(actor).actor, key))
    if as_json:
        print_json(KeyView.model_validate(revoked, from_attributes=True))
    else:
        say(f"Revoked {revoked.name} ({revoked.id}).")

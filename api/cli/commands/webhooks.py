"""Webhooks to the shop."""

from typing import Annotated

import typer

from api.cli.output import print_json, print_table, say, say_or_json
from api.cli.running import Actor, AsJson, caller, with_ledger
from api.wiring import Services
from ledger.service.views import View
from ledger.shop_webhooks.addresses import checked_origin
from ledger.shop_webhooks.endpoints import Endpoint, EndpointView

app = typer.Typer(help="Send the log's events to your own endpoints.", no_args_is_help=True)

Named = Annotated[str, typer.Argument(metavar="ENDPOINT", help="Its id or URL.")]


class ChangedEndpoint(View):
    id: str
    origin: str
    types: list[str]
    payments_only: bool


class NewEndpoint(ChangedEndpoint):
    secret: str


class EndpointList(View):
    data: list[EndpointView]


@app.command()
def add(
    url: Annotated[str, typer.Argument(metavar="URL")],
    types: Annotated[
        list[str] | None,
        typer.Option("--type", metavar="EVENT", help="Send only this type, such as ChargeSucceeded. May be repeated."),
    ] = None,
    every: Annotated[
        bool, typer.Option("--all", help="Send every event, with operators' actions and their reasons.")
    ] = False,
    actor: Actor = None,
    as_json: AsJson = False,
) -> None:
    """Send payments' events from now on to a URL. The signing secret is shown only this once."""

    async def work(services: Services) -> Endpoint:
        origin = await _origin(services, url)
        return await services.endpoints.add(caller(actor).actor, url, origin, types or (), every)

    _show_secret(with_ledger(work), "Added", as_json)


@app.command("list")
def list_endpoints(as_json: AsJson = False) -> None:
    """List the endpoints, and what each has yet to take."""
    found = with_ledger(lambda services: services.endpoints.all())
    if as_json:
        print_json(EndpointList(data=found))
    elif not found:
        say("There are no endpoints. Add one with: onceledger webhooks add URL")
    else:
        counts = ("Behind", "Retrying", "Given up")
        rows = ((e.id, e.origin, _types(e), e.state, e.behind, e.retrying, e.given_up, e.last_error) for e in found)
        print_table(("Id", "At", "Types", "State", *counts, "Last error"), rows, numbers=counts)


@app.command()
def set_secret(
    name: Named,
    url: Annotated[str | None, typer.Option(help="Its full URL, which is lost with the secret key.")] = None,
    actor: Actor = None,
    as_json: AsJson = False,
) -> None:
    """Give an endpoint a new signing secret, shown only this once. It keeps the events that wait for it."""

    async def work(services: Services) -> Endpoint:
        origin = await _origin(services, url) if url else None
        return await services.endpoints.set_secret(caller(actor).actor, name, url, origin)

    _show_secret(with_ledger(work), "Renewed", as_json)


@app.command()
def remove(name: Named, actor: Actor = None, as_json: AsJson = False) -> None:
    """Stop sending to an endpoint, and forget its URL and secret."""
    endpoint = with_ledger(lambda services: services.endpoints.remove(caller(actor).actor, name))
    _report(endpoint, f"Removed {endpoint.id} at {endpoint.origin}.", as_json)


@app.command()
def resend(
    name: Named,
    from_position: Annotated[
        int | None, typer.Option(metavar="N", help="Also send again the event at this position, and all later ones.")
    ] = None,
    actor: Actor = None,
    as_json: AsJson = False,
) -> None:
    """Send now whatever an endpoint has not taken, including what was given up."""
    endpoint = with_ledger(lambda services: services.endpoints.resend(caller(actor).actor, name, from_position))
    also = f", and every event from position {from_position}" if from_position else ""
    _report(endpoint, f"The worker will send {endpoint.id} what it has not taken{also}.", as_json)


async def _origin(services: Services, url: str) -> str:
    return await checked_origin(url, services.settings.webhooks_allow_private, services.mode == "live")


def _types(endpoint: EndpointView) -> str:
    return ", ".join(endpoint.types) or ("payments" if endpoint.payments_only else "all")


def _show_secret(endpoint: Endpoint, done: str, as_json: bool) -> None:
    line = f"{done} {endpoint.id} at {endpoint.origin}. Its signing secret, shown only this once:"
    say_or_json(NewEndpoint.model_validate(endpoint._asdict()), as_json, line, endpoint.secret)


def _report(endpoint: Endpoint, line: str, as_json: bool) -> None:
    say_or_json(ChangedEndpoint.model_validate(endpoint._asdict()), as_json, line)

"""Trying the ledger against a real provider."""

from collections import Counter
from importlib.metadata import version
from typing import TYPE_CHECKING, Annotated

import typer

from api.cli.output import say
from api.cli.running import run_throwaway
from api.settings import load_settings
from ledger.providers.stripe.transport import API_VERSION

if TYPE_CHECKING:
    from api.provider_check.report import CheckResult

app = typer.Typer()

_INDENT = " " * 9


@app.command("check-provider", rich_help_panel="Run")
def check_provider(
    wait: Annotated[int, typer.Option(min=1, max=3600, help="Seconds to wait for each thing to happen.")] = 60,
) -> None:
    """Charge, refund and reconcile with your Stripe test key, on a throwaway ledger. With no key, the sandbox."""
    # Imported here because other commands have no use for it.
    from api.provider_check.report import run_checks, throwaway_ledger

    settings, results = load_settings(), []

    async def check() -> None:
        async with throwaway_ledger(settings) as services:
            provider = "Stripe in test mode" if settings.stripe_api_key else "the sandbox, as no Stripe key is set"
            provider = "the provider at ONCELEDGER_STRIPE_API_BASE" if settings.stripe_api_base else provider
            say(f"Onceledger {version('onceledger')}, API version {API_VERSION}. Checking {provider}.", "")
            async for result in run_checks(services, wait):
                results.append(result)
                _print(result)

    run_throwaway(check())
    counts = Counter(result.status for result in results)
    say("", f"{counts['pass']} passed, {counts['fail']} failed, {counts['skipped']} skipped.")
    if lacking := sorted({name for result in results for name in result.missing_permissions}):
        say(f"The key lacks these permissions: {', '.join(lacking)}. Add them, and run this again.")
    if counts["fail"]:
        raise typer.Exit(1)


def _print(result: "CheckResult") -> None:
    say(f"{result.status:<8} {result.name}" + (f" ({result.request_id})" if result.request_id else ""))
    say(_INDENT + result.detail)
    if result.provider_message:
        say(f"{_INDENT}The provider said: {result.provider_message}")

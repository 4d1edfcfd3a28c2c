"""Running the service, and looking after its tables."""

from typing import Annotated

import typer

from api.cli.output import progress_bar, say
from api.cli.running import with_ledger
from api.monitoring.health import ROLES
from api.runtime import serve as serving
from api.runtime.logs import configure_logs
from api.settings import load_settings
from api.wiring import Services
from ledger.domain.refusals import invalid
from ledger.store.grants import grant_auditor, grant_service, service_roles
from projections.engine import rebuild as rebuilding
from projections.engine.definition import SCHEMA

app = typer.Typer()


@app.command(rich_help_panel="Run")
def serve(
    host: str = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8000,
    only: Annotated[str, typer.Option(help="The roles to run here, with commas between.")] = ",".join(ROLES),
) -> None:
    """Migrate, then run the API, the worker and the projector."""
    wanted = {role.strip() for role in only.split(",")}
    if not wanted <= set(ROLES):
        raise invalid("--only", f"takes any of {', '.join(ROLES)}")
    settings = load_settings()
    configure_logs(settings.log_level)
    serving.serve(settings, [role for role in ROLES if role in wanted], host, port)


@app.command(rich_help_panel="Run")
def migrate(
    service_role: Annotated[
        str | None, typer.Option(metavar="ROLE", help="Give this database role what `serve` needs, and no more.")
    ] = None,
    auditor_role: Annotated[
        str | None, typer.Option(metavar="ROLE", help="Let this database role read all but addresses and secrets.")
    ] = None,
) -> None:
    """Bring the database up to this release. For a new format, first stop every instance and back up."""

    async def work(services: Services) -> None:
        with progress_bar("Building the projections") as progress:
            await rebuilding.rebuild(services.store, progress, only_if_missing=True)
        for role in [service_role] if service_role else await service_roles(services.database):
            await grant_service(services.database, role, SCHEMA)
        if auditor_role:
            await grant_auditor(services.database, auditor_role, SCHEMA)
        say(f"Ledger {services.log.ledger_id} is up to date.")

    with_ledger(work, create=True, upgrade=True)


@app.command(rich_help_panel="Run")
def rebuild() -> None:
    """Make every projection again from the log, with no downtime. Calls no provider and sends nothing."""
    with progress_bar("Rebuilding") as progress:
        position = with_ledger(lambda services: rebuilding.rebuild(services.store, progress), changes=True)
    say(f"Rebuilt the projections from {position:,} events.")

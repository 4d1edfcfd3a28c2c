"""For Prometheus."""

from dataclasses import dataclass

from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, Metric, generate_latest

from api.http.guards import Call, Routes
from api.monitoring.gauges import read_gauges
from api.monitoring.totals import read_totals
from ledger.access.rules import Permission

routes = Routes("Health")


@dataclass(frozen=True, slots=True)
class _Scrape:
    families: list[Metric]

    def collect(self) -> list[Metric]:
        return self.families


@routes.query("/metrics", Permission.READ_METRICS, response_class=PlainTextResponse)
async def get_metrics(call: Call) -> PlainTextResponse:
    """Prometheus text. Every instance gives the figures of the whole ledger, so do not add them up."""
    scrape = _Scrape([*await read_gauges(call.services), *await read_totals(call.services.database)])
    return PlainTextResponse(generate_latest(scrape), media_type=CONTENT_TYPE_PLAIN_0_0_4)

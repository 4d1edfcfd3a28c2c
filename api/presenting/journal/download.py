"""A journal as an HTTP answer."""

from starlette.responses import StreamingResponse

from api.presenting.journal.export import JournalRequest, open_journal
from api.wiring import Services
from ledger.domain.refusals import Code, Refusal


async def journal_response(
    services: Services, request: JournalRequest, for_a_browser: bool = False
) -> StreamingResponse:
    """An accounting package would take a row of totals for an entry, so they travel in a header."""
    file = await open_journal(services.reader, request)
    if for_a_browser and file.statement.stale:  # which only the header would say
        raise Refusal(Code.REPORTS_BEHIND, "The journal would lack the latest postings. Ask again shortly.")
    headers = {
        "Content-Disposition": f'attachment; filename="{file.name}"',
        "Onceledger-Report": file.statement.model_dump_json(exclude={"data"}),
    }
    return StreamingResponse(file.text, headers=headers, media_type=file.media_type)

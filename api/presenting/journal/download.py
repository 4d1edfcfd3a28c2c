"""A journal as an HTTP answer."""

from starlette.responses import StreamingResponse

from api.presenting.journal.export import JournalRequest, open_journal
from api.wiring import Services


async def journal_response(services: Services, request: JournalRequest) -> StreamingResponse:
    """An accounting package would take a row of totals for an entry, so they travel in a header."""
    file = await open_journal(services.reader, request)
    headers = {
        "Content-Disposition": f'attachment; filename="{file.name}"',
        "Onceledger-Report": file.statement.model_dump_json(exclude={"data"}),
    }
    return StreamingResponse(file.text, headers=headers, media_type=file.media_type)

"""Tables as files."""

from collections.abc import Iterable, Sequence

from starlette.responses import Response

from api.presenting.spreadsheet import csv_lines


def csv_download(name: str, rows: Iterable[Sequence[object]]) -> Response:
    # Without the byte-order mark, Excel misreads every accent.
    content = "".join(csv_lines(rows)).encode("utf-8-sig")
    return Response(content, headers={"Content-Disposition": f'attachment; filename="{name}"'}, media_type="text/csv")

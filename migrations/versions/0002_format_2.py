"""Format 2, from the SQL files in the folder of the same number."""

from pathlib import Path

from alembic import context, op
from sqlalchemy import text

from ledger.store.schema import UnusableDatabase

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    endpoints = _encrypted_endpoints()
    for script in sorted((Path(__file__).parent / revision).glob("*.sql")):
        op.get_bind().exec_driver_sql(script.read_text("utf-8"), execution_options={"no_parameters": True})
    if endpoints:
        op.get_bind().execute(text("UPDATE webhook_endpoints SET encrypted = :encrypted WHERE id = :id"), endpoints)


def _encrypted_endpoints() -> list[dict[str, str]]:
    """Format 1 kept URLs and secrets in clear. They are encrypted here, as the key must never reach the database."""
    op.execute("LOCK TABLE webhook_endpoints")
    rows = op.get_bind().execute(text("SELECT id, url, secret FROM webhook_endpoints")).all()
    cipher = context.config.attributes["cipher"]
    if rows and cipher is None:
        raise UnusableDatabase(
            "This ledger has webhook endpoints, whose secrets are now stored encrypted. Set ONCELEDGER_SECRET_KEY on "
            "every instance (`openssl rand -hex 32` makes one), and run `onceledger migrate`. Nothing was changed."
        )
    return [{"id": row.id, "encrypted": cipher.encrypt(row.url, row.secret)} for row in rows]

"""Format 2, from the SQL files in the folder of the same number."""

from pathlib import Path

from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    for script in sorted((Path(__file__).parent / revision).glob("*.sql")):
        op.get_bind().exec_driver_sql(script.read_text("utf-8"), execution_options={"no_parameters": True})

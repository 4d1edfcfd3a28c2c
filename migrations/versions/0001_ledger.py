"""The log and its companions, from the SQL files in the folder of the same number."""

from pathlib import Path

from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    for script in sorted((Path(__file__).parent / revision).glob("*.sql")):
        op.get_bind().exec_driver_sql(script.read_text("utf-8"), execution_options={"no_parameters": True})

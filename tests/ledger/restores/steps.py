"""What the tests of restores do again and again."""

from tests.support.postgres import sql


async def caught_up(ledger):
    return await ledger.until("/v1/status", lambda status: not status["hold"])


def posts(provider):
    return [call.path for call in provider.calls if call.method == "POST"]


def pretend_restart(url):
    """For a database on the server that all tests share."""
    sql(url, "UPDATE last_database SET started_at = started_at - interval '1 hour'")


def hide_the_change(url):
    """As when a machine's memory was restored with its disk, so that not even the server's start differs."""
    sql(url, "SELECT check_database(NULL); DELETE FROM holds")


def pretend_copy(url):
    sql(url, "UPDATE last_database SET database_id = 0")

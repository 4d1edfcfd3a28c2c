"""Names that others chose, such as references, which may hold an email address."""

from ledger.domain import ids
from ledger.domain.text import holds_email, stored_name
from ledger.service.identity import open_ledger
from ledger.store.records import Store


async def stored_reference(store: Store, reference: str) -> str:
    """Its digest if it holds an address, unless format 1 stored it as it came: an order must keep to one stream."""
    if not holds_email(reference) or await store.read_stream(ids.payment_stream(reference)):
        return reference
    return stored_name((await open_ledger(store)).ledger_id, reference)


async def stream_named(store: Store, name: str) -> str:
    """`name` is a reference, or one of our ids or the provider's."""
    return await store.owner(name) or ids.payment_stream(await stored_reference(store, name))

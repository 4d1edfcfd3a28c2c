"""The wiring: everything that routes, commands, pages and chores work with, built from the settings."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from functools import cached_property, partial
from typing import TYPE_CHECKING

from api.settings import Settings, reveal
from ledger.access.keys import Keys
from ledger.books.commands import Bookkeeper
from ledger.controls.streams import read_controls
from ledger.domain.refusals import Code, Refusal
from ledger.embedded.key_file import key_in
from ledger.embedded.replacing import Replaceable
from ledger.payments.commands import Payments
from ledger.payments.repository import PaymentRepository
from ledger.processor.inbox import Adoption, adoption_by_metadata
from ledger.processor.run import ProcessorContext
from ledger.providers.background import payments_first
from ledger.providers.interface import Provider
from ledger.providers.lists import RecordSource
from ledger.providers.registry import Connection, Transport, connect, open_transport, why_inexpressible
from ledger.providers.throttle import Throttle
from ledger.refund_limits.streams import RefundLimits
from ledger.restores.catching_up import CatchUp
from ledger.service.account import why_not_account
from ledger.service.cache import TtlCache
from ledger.service.identity import Identity, open_ledger, require_mode
from ledger.shop_webhooks.endpoints import Endpoints
from ledger.store.database import Database
from ledger.store.encryption import Cipher
from ledger.store.inspection import describe, holds_ledger, marked_as_serving, require_durable
from ledger.store.postgres import PostgresStore
from ledger.store.schema import UnusableDatabase, is_migrated, migrate
from ledger.store.tail import Tail
from projections.books.openings import now_moved_before
from projections.duplicates.twins import find_twins
from projections.engine.reader import Reader
from projections.engine.rebuild import build_if_quick

if TYPE_CHECKING:
    from api.workflows.rehearsing import LedgerSandbox


class Services:
    def __init__(
        self,
        settings: Settings,
        store: PostgresStore,
        identity: Identity,
        closing: AsyncExitStack,
        serving: bool,
    ) -> None:
        self.settings = settings
        self.mode = identity.mode or settings.mode
        self.store = store
        self.database = store.database
        self.log = PaymentRepository(store, identity.ledger_id, mode=self.mode)
        self.tail = Tail(store)
        self.controls = TtlCache(partial(read_controls, store))
        self.keys = Keys(store, reveal(settings.admin_key), is_live=self.mode == "live")
        self.reader = Reader(store, project_itself=not serving, mode=self.mode)
        self.refund_limits = RefundLimits(store, self.keys.named, self.controls.get)
        self.payments = Payments(
            self.log, self.controls.get, why_inexpressible, partial(find_twins, self.reader), self.refund_limits
        )
        self.bookkeeper = Bookkeeper(self.log, partial(now_moved_before, self.reader))
        self.throttle = Throttle(store.database, *settings.rate_limits)
        # Set before the provider's first use, to listen to its calls.
        self.wrap_transport: Callable[[Transport], Transport] = lambda transport: transport
        self._closing = closing
        self._connection: Connection | None = None
        self._connecting = asyncio.Lock()
        closing.push_async_callback(self.tail.close)

    @cached_property
    def endpoints(self) -> Endpoints:
        return Endpoints(self.store, _cipher(self.settings))

    @cached_property
    def sandbox(self) -> "LedgerSandbox":
        # Imported on first use: it is slow to load, and most processes do not need it.
        from api.workflows.rehearsing import LedgerSandbox

        sandbox = LedgerSandbox(self.settings.home / f"sandbox-{self.log.ledger_id}.sqlite", self.reader)
        self._closing.push_async_callback(sandbox.close)
        return sandbox

    @property
    def adoption(self) -> Adoption | None:
        """How other code's payments are recorded, unless they are left alone."""
        return adoption_by_metadata(self.settings.reference_key) if self.settings.adopt else None

    async def provider(self) -> Provider:
        return (await self._connected()).provider

    async def provider_records(self) -> RecordSource:
        return (await self._connected()).records

    async def _connected(self) -> Connection:
        """Refuses a key of another mode or account than the ledger's."""
        async with self._connecting:
            self._connection = self._connection or await self._connect()
        if (gate := self._connection.gate) and gate.objection:
            raise UnusableDatabase(gate.objection)
        return self._connection

    async def _connect(self) -> Connection:
        settings = self.settings
        await require_mode(self.store, settings.mode)
        api_key, api_base = reveal(settings.stripe_api_key), reveal(settings.stripe_api_base)
        judge = partial(why_not_account, self.store, settings.mode) if api_key else None
        if api_key is None:
            api_key, api_base = self.sandbox.api_key, await self.sandbox.listen()
        wait_turn = payments_first(self.throttle.wait_turn)
        transport = self.wrap_transport(open_transport(api_key, api_base, wait_turn, self._closing))
        return await connect(transport, self.log.ledger_id, judge, settings.provider_timeout)

    async def processor_context(self) -> ProcessorContext:
        return ProcessorContext(self.log, await self.provider(), self.controls.get, self.settings.provider_timeout)

    async def catch_up(self) -> None:
        """Returns once no hold stands. Without one, the provider is not needed."""
        if await self.store.holds.read():
            context, records = await self.processor_context(), await self.provider_records()
            adoption = adoption_by_metadata(self.settings.reference_key)
            await CatchUp(context, records, adoption, asyncio.sleep, self.settings.adopt).run()


def secret_key(settings: Settings) -> str | None:
    """The one in the settings or else, with the embedded database, one that is kept beside it."""
    if settings.secret_key or settings.database_url:
        return reveal(settings.secret_key)
    return key_in(settings.secret_key_file)


def _cipher(settings: Settings) -> Cipher | None:
    return Cipher(key) if (key := secret_key(settings)) else None


def whereabouts(settings: Settings) -> str:
    return describe(settings.database_url.get_secret_value()) if settings.database_url else str(settings.home)


def no_ledger(settings: Settings) -> Refusal:
    return Refusal(
        Code.NOT_FOUND,
        f"There is no ledger in {whereabouts(settings)}. Name yours with ONCELEDGER_DATABASE_URL or "
        "ONCELEDGER_DATA_DIR, or run this in the folder of its .env file. `onceledger serve` makes a new one.",
    )


@contextmanager
def database_url(settings: Settings, create: bool = False) -> Iterator[str]:
    """The one in the settings or else the embedded server's, which runs for as long as this is open."""
    if settings.database_url:
        yield settings.database_url.get_secret_value()
    else:
        embedded = Replaceable(settings.home)
        if not (create or embedded.exists()):
            raise no_ledger(settings)
        with embedded:
            yield embedded.url


@asynccontextmanager
async def open_services(
    settings: Settings, serving: bool = False, create: bool = False, upgrade: bool = False
) -> AsyncIterator[Services]:
    """Only `create` makes a ledger where there is none. Only `serving` and `upgrade` migrate an earlier release's."""
    async with AsyncExitStack() as closing:
        url = closing.enter_context(database_url(settings, create))
        database = Database(marked_as_serving(url) if serving else url)
        closing.push_async_callback(database.close)
        if not ((exists := await holds_ledger(database)) or create):
            raise no_ledger(settings)
        if exists and not (serving or upgrade or await is_migrated(database)):
            raise UnusableDatabase(
                f"The ledger in {whereabouts(settings)} is an earlier release's. Use that release, or upgrade it "
                "for good: stop every instance, back up, and run `onceledger migrate`."
            )
        # Other commands go on, so that such a ledger can still be paused and read.
        if settings.mode == "live" and (serving or create):
            await require_durable(database)
        await migrate(database, _cipher(settings))
        store = PostgresStore(database)
        identity = await open_ledger(store)
        if serving:
            await require_mode(store, settings.mode)
        await build_if_quick(store)
        yield Services(settings, store, identity, closing, serving)

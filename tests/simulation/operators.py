"""What operators do: pause, drop a backlog, import an export, clean up and reconcile."""

from datetime import UTC, datetime, timedelta
from itertools import count, permutations

from ledger.backlog.commands import drop_pending
from ledger.backlog.requests import CancelPending
from ledger.cleanups.commands import apply_cleanup, cancel_cleanup, record_plan
from ledger.cleanups.rules import item_for
from ledger.controls.commands import record_pause, record_resume
from ledger.controls.requests import PauseRequest, ResumeRequest
from ledger.domain.observe.export_rows import ExportedCharge
from ledger.payments.importing import import_order
from ledger.processor.inbox import adoption_by_metadata
from ledger.providers.stripe.lists import StripeRecords
from ledger.providers.stripe.reading import read_tag
from ledger.reconciling.reconciler import Reconciler
from ledger.service.runner import Caller
from tests.simulation.bookkeeping import ReportedBooks
from tests.simulation.provider import TIMEOUT_SECONDS
from tests.simulation.retrying import until_done
from tests.simulation.rules import from_stripe
from tests.simulation.world import DAY, START

_ALWAYS = (datetime.fromtimestamp(START - 10 * DAY, UTC), datetime.fromtimestamp(START, UTC) + timedelta(days=3650))


class Operators:
    def __init__(self, world, database, books, context):
        self._world = world
        self._rng = world.rng
        self._database = database
        self._books = books
        self._context = context
        self._log = context.log
        self._numbers = count(1)
        self._cleanup_ids = []
        self.findings = []

    def pause(self):
        request = PauseRequest(scope=self._rng.choice(("charges", "refunds", "all")), reason="Incident")
        self._do("pauses", record_pause, self._log, self._caller(), request, self._world.step)

    def resume(self):
        self._do("resumes", record_resume, self._log, self._caller(), ResumeRequest())

    def cancel_pending(self, stream):
        request = CancelPending(**{"from": _ALWAYS[0], "to": _ALWAYS[1]}, reason="backlog", scope="all")
        self._do("cancels what is pending", drop_pending, self._log, "operator", stream, request)

    def export(self):
        """An export has only the columns that someone chose, and is imported some time after it was made."""
        columns = {name for name in ("intent", "tag", "reference", "disputes") if self._world.chance(0.5)}
        columns |= {"intent", "intent as id"} if self._world.chance(0.3) else set()
        rows = [self._row(charge, columns) for charge in reversed(self._books.all("charge")) if self._state(charge)]
        self._world.tell("exported:", *((row.id, row.refunded, row.dispute_status) for row in rows), *sorted(columns))
        for reference in dict.fromkeys(row.reference for row in rows):
            order = [row for row in rows if row.reference == reference]
            seconds = self._world.a_while() if self._world.chance(0.5) else 0
            self._world.after(seconds, self._do, "imports", import_order, self._log, "operator", order)

    def pairs(self):
        """Any two captured charges may be taken for duplicates, and either of them kept."""
        paid = [
            (payment, charge.id)
            for payment in self._database.payments.values()
            for charge in payment.charges
            if charge.phase == "succeeded" and charge.amount_left > 0
        ]
        return list(permutations(paid, 2))

    def clean_up(self):
        pairs = self.pairs()
        for _ in range(1 + self._world.chance(0.4)):
            items = [item_for(*one, *other) for one, other in self._rng.sample(pairs, self._rng.randint(1, 2))]
            self._cleanup_ids.append(cleanup_id := f"cln_{next(self._numbers)}")
            self._do("cleans up", self._plan_and_apply, cleanup_id, items, self._caller(), self._caller())

    @property
    def has_cleanups(self):
        return bool(self._cleanup_ids)

    def cancel_cleanup(self):
        self._do(
            "cancels a cleanup",
            cancel_cleanup,
            self._log,
            self._caller(),
            self._rng.choice(self._cleanup_ids),
        )

    def reconcile(self, adopt):
        self._do("reconciles", self._reconcile, adopt)

    async def _reconcile(self, adopt):
        lists = StripeRecords(self._context.provider, TIMEOUT_SECONDS, self._world.sleep)
        adoption = adoption_by_metadata(None) if adopt else None
        reconciler = Reconciler(self._context, lists, record=True, adoption=adoption, wait=self._world.sleep)
        found = [finding async for findings in reconciler.theirs(*_ALWAYS) for finding in findings]
        checking = reconciler.period.check(ReportedBooks(self._database), *_ALWAYS)
        self.findings = found + [finding async for findings in checking for finding in findings]

    async def _plan_and_apply(self, cleanup_id, items, planner, applier):
        await record_plan(self._log, planner, cleanup_id, items)
        await apply_cleanup(self._log, applier, cleanup_id)

    def _row(self, charge, columns):
        currency = charge["currency"].upper()
        dispute = next(iter(self._books.all("dispute", charge["id"])), None) if "disputes" in columns else None
        order = charge["metadata"].get("order_id") or charge["metadata"].get("onceledger_reference")
        return ExportedCharge(
            charge["payment_intent" if "intent as id" in columns else "id"],
            datetime.fromtimestamp(charge["created"], UTC),
            from_stripe(charge["amount_captured"] or charge["amount"], currency),
            currency,
            refunded=from_stripe(charge["amount_refunded"], currency),
            reference=order if "reference" in columns else None,
            provider_customer=charge["customer"],
            email=charge["receipt_email"],
            tag=read_tag(charge, "charge") if "tag" in columns else None,
            disputed=from_stripe(dispute["amount"], currency) if dispute else 0,
            dispute_status=dispute and dispute["status"],
            payment_id=charge["payment_intent"] if "intent" in columns else None,
            state=self._state(charge),
        )

    def _state(self, charge):
        """None for a charge that has not taken money and never will."""
        if charge["status"] == "failed":
            return None
        status = self._books.get("payment_intent", charge["payment_intent"])["status"]
        return {"succeeded": "succeeded", "requires_capture": "authorized", "processing": "processing"}.get(status)

    def _caller(self):
        return Caller("operator", f"operator-key-{next(self._numbers)}")

    def _do(self, what, command, *arguments):
        self._world.reach("operator", what)
        self._world.spawn("operator", until_done(self._world, what, lambda: command(*arguments)))

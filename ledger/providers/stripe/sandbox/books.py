"""What the sandbox holds, and the trail that each change leaves: balance entries, events and things to do."""

from collections import Counter
from collections.abc import Callable
from typing import Any

from ledger.providers.stripe.sandbox.object_store import ObjectStore
from ledger.providers.stripe.transport import Json
from ledger.providers.stripe.units import from_stripe, to_stripe


class SandboxError(Exception):
    """An error answer in Stripe's shape."""

    def __init__(self, status: int, code: str | None, message: str, kind: str = "invalid_request_error", **more: Any):
        super().__init__(message)
        self.status = status
        self.body: Json = {"error": {"type": kind, "code": code, "message": message, **more}}


class Books:
    def __init__(self, objects: ObjectStore, clock: Callable[[], float]) -> None:
        self.objects = objects
        self.clock = clock
        self.account_id = "acct_sandbox"

    def add(self, kind: str, prefix: str, **fields: Any) -> Json:
        """Ids rise, so that lists can page by them."""
        made_id = f"{prefix}_sandbox{self.objects.next_number():010d}"
        made = {"id": made_id, "object": kind, "created": int(self.clock()), "livemode": False, **fields}
        self.objects.put(made)
        return made

    def get(self, kind: str, item_id: str) -> Json:
        if found := self.objects.get(kind, item_id):
            return found
        raise SandboxError(404, "resource_missing", f"No such {kind}: {item_id}")

    def change(self, item: Json, **fields: Any) -> Json:
        changed = item | fields
        self.objects.put(changed)
        return changed

    def move_money(self, kind: str, source: Json, amount: int, fee: int = 0, category: str | None = None) -> Json:
        """A source that `settles_in` another currency is converted at the day's rate, fee and all."""
        currency, rate = source["currency"], None
        if source.get("settles_in"):
            currency, rate = source["settles_in"], (180 + int(self.clock() / 86400) % 7) / 200
            amount, fee = round(amount * rate), round(fee * rate)
        fee = to_stripe(from_stripe(fee, currency.upper()), currency.upper())  # there is no fraction of a krona
        entry = {"type": kind, "reporting_category": category or kind, "source": source["id"], "exchange_rate": rate}
        return self.add(
            "balance_transaction", "txn", amount=amount, fee=fee, net=amount - fee, currency=currency, **entry
        )

    def pay_out(self, amount: int, currency: str) -> Json:
        payout = self.add("payout", "po", status="paid", amount=amount, currency=currency.lower())
        return self.change(payout, balance_transaction=self.move_money("payout", payout, -amount)["id"])

    def balance(self) -> dict[str, int]:
        held: Counter[str] = Counter()
        for entry in self.objects.newest_first("balance_transaction"):
            held[entry["currency"]] += entry["net"]
        return held

    def announce(self, event_type: str, subject: Json) -> None:
        """The event is kept until its webhook has been taken."""
        self.add("event", "evt", type=event_type, data={"object": subject})

    def later(self, seconds: float, happening: str, subject: Json) -> None:
        # The id sorts by time, so that finding what is due never reads the holds that have a week to run.
        made_id = f"{_sortable(self.clock() + seconds)}_{happening}_{subject['id']}"
        self.objects.put({"object": "appointment", "id": made_id, "happening": happening, "subject": subject["id"]})

    def appointments_due(self) -> list[Json]:
        due = self.objects.newest_first("appointment", before_id=_sortable(self.clock()))
        return sorted(due, key=lambda appointment: appointment["id"])


def _sortable(moment: float) -> str:
    return f"{moment:016.3f}"

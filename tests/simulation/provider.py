"""The sandbox's model of Stripe, behind a network that does everything a network can."""

from collections import Counter
from contextlib import suppress
from typing import NamedTuple

from ledger.providers.interface import Unknown, Withheld
from ledger.providers.stripe.sandbox import happenings, protocol, refunds, sessions
from ledger.providers.stripe.sandbox.books import Books, SandboxError
from ledger.providers.stripe.transport import Reply
from tests.simulation.world import DAY
from tests.support.memory_objects import MemoryObjectStore
from tests.support.stripe_spec import check_request

TIMEOUT_SECONDS = 30
_AGE_OF_A_FRESH_LOOK = 2 * TIMEOUT_SECONDS
_UNKNOWN_STATUS = "under_consideration"
_REFUSAL = Reply(400, {"error": {"type": "invalid_request_error", "message": "Not now."}})


class Sending(NamedTuple):
    at: float
    refunds_seen: list | None  # the refunds there were at the sender's last read, if that was fresh


def tag(item, name):
    return item["metadata"].get(f"onceledger_{name}")


def paid_id(books, charge):
    """The id of the provider's charge, though the log may know only its intent."""
    return charge.provider_charge_id or books.get("payment_intent", charge.provider_payment_id)["latest_charge"]


def standing_refunds(books, charge_id=None):
    return [made for made in books.all("refund", charge_id) if made["status"] != "failed"]


class SimulatedBooks(Books):
    """Its webhooks and appointments go on the world's agenda."""

    def __init__(self, world):
        super().__init__(MemoryObjectStore(), world.clock)
        self._world = world
        self.on_event = None
        self.after_change = None

    def all(self, kind, charge_id=None):
        return list(self.objects.newest_first(kind, charge_id))

    def announce(self, event_type, subject):
        self.on_event(self.add("event", "evt", type=event_type, data={"object": subject}))

    def later(self, seconds, happening, subject):
        world = self._world
        takes_days = seconds > DAY and world.chance(0.3)
        wait = world.some_seconds(DAY / 4, seconds) if takes_days else world.some_seconds(0.1, max(seconds, 100))
        world.after(wait, self.play, happening, subject["id"])

    def play(self, happening, subject_id, amount=None):
        self.act(happening.replace("_", " "), subject_id, happenings.play, happening, subject_id, amount)

    def pay_in_browser(self, object_id, total, card):
        found = self.objects.get("payment_intent", object_id) or self.get("checkout.session", object_id)
        if tag(found, "replaced"):
            self._world.reach("race", f"a browser tries to pay a replaced {found['object']}")
        self.act("pay in browser", object_id, happenings.play, "pay_in_browser", object_id, total, card)

    def act(self, name, subject_id, action, *arguments):
        """Something done at the provider without the ledger, if it can still be done."""
        with suppress(SandboxError):
            self._world.tell("tried at the provider:", name, subject_id)
            action(self, *arguments)
            self._world.reach("outside", name)
        sessions.follow_intent(self, subject_id)
        self.after_change()


class Network:
    """The adapter's `Transport`."""

    def __init__(self, world, books):
        self._world = world
        self._books = books
        self.on_send = None
        self.refused = set()  # charges and refunds to which the provider has really said no
        self.turned_away = set()  # the guard's keys that got a 401 or a 429
        self.sends = Counter()  # by key
        self.unknown_statuses = {}  # by task and intent: whether its last read showed one
        self._flights = []
        self._looks = {}
        self._endless_lists = set()

    def refunds_seen(self):
        """The refunds that there were at this task's last read, if that was fresh."""
        looked_at, seen = self._looks.get(self._world.task.name, (0, None))
        return seen if self._world.time - looked_at <= _AGE_OF_A_FRESH_LOOK else None

    async def send(self, request, timeout_seconds, permit=None):
        world = self._world
        await world.step()
        if permit and not await permit():
            world.reach("race", "call withheld at the last moment")
            return Withheld()
        return await self._carry(request, timeout_seconds)

    async def forward(self, request, timeout_seconds):
        """A call that moves money leaves straight after its permit. A stall in between is drawn as a late landing."""
        if not request.path.endswith(("confirm", "capture", "refunds")):
            await self._world.step()
        return await self._carry(request, timeout_seconds, is_forwarded=True)

    async def _carry(self, request, timeout_seconds, is_forwarded=False):
        world = self._world
        check_request(request)
        self.on_send(request)
        world.tell("sends", request)
        self.sends[request.key] += 1
        sending = Sending(world.time, self.refunds_seen())
        if request.method == "POST" and self._strikes("400 that the key does not store", request):
            return self._refuse(request).reply
        if self._strikes("request repeated", request):
            self._land_later(request, sending)
        if self._strikes("request lost", request):
            outcome = Unknown("connection_lost")
        elif self._strikes("401, 429 or 503", request):
            outcome = Reply(world.rng.choice((401, 429, 503)), {"error": {"type": "api_error"}})
            if is_forwarded and outcome.status != 503:
                # Its caller is given this no, and acts on it. So, as with a 400, no copy of it is left on its way.
                self.turned_away.add(request.key)
                self._flights = [flight for flight in self._flights if flight[1] is not sending]
            if self._flights and world.chance(0.3):
                self._arrive(self._flights[0])  # the worst moment: after a send that did nothing, and before its retry
        elif self._strikes("request lands late", request):
            # To the provider, a process that froze after its permit is the same as a slow network.
            self._land_later(request, sending)
            await world.sleep(world.rng.choice((0.01, timeout_seconds)))
            outcome = Unknown("timeout")
        else:
            await world.sleep(world.rng.random() * 0.2)
            outcome = self._spoil(request, self._land(request, sending))
            await world.sleep(world.rng.random() * 0.2)
        world.tell("gets", outcome)
        if request.method == "GET" and isinstance(outcome, Reply) and outcome.body.get("object") == "payment_intent":
            self.unknown_statuses[world.task.name, outcome.body["id"]] = outcome.body["status"] == _UNKNOWN_STATUS
        return outcome

    def _strikes(self, fault, request):
        focus = self._world.focus
        in_focus = focus and request.method == "POST" and request.path.endswith(focus)
        return self._world.strikes(fault, 2.5 if in_focus else 0.15 if focus else 1)

    def _land_later(self, request, sending, past_its_key=False):
        if request.method == "POST":
            self._flights.append(flight := (request, sending, past_its_key))
            self._world.after(self._world.a_while(), self._arrive, flight)

    def drain(self):
        """Whatever is on its way lands now, or never."""
        while self._flights:
            if self._world.chance(0.5):
                self._arrive(self._flights[0])
            else:
                del self._flights[0]

    def _arrive(self, flight):
        if flight not in self._flights:
            return
        self._flights.remove(flight)
        request, sending, past_its_key = flight
        self._world.tell("lands late:", request)
        served = self._land(request, sending, past_its_key)
        if served and served.reply.status == 200 and not served.reply.replayed and self._world.time - sending.at > DAY:
            self._world.reach("race", "request takes effect over a day after it was sent")

    def _land(self, request, sending, past_its_key=False):
        world = self._world
        if request.method == "GET":
            if request.path == "/v1/refunds" and "starting_after" not in request.params:
                self._looks[world.task.name] = world.time, [made["id"] for made in self._books.all("refund")]
            return self._list(request) if "limit" in request.params else protocol.serve(self._books, request)
        if self._is_in_storm(request) and request.path.endswith("cancel") and int(world.storm_ends_at) % 2:
            return self._refuse(request)
        will_run = past_its_key or not self._remembers(request.key)
        if will_run and self._is_in_the_gap(request, sending):
            world.reach("left out", "partial refund repeated by a request that outlived its key")
            return None
        if past_its_key:
            served = protocol.serve(self._books, request._replace(key=None))
        else:
            served = protocol.serve(self._books, request, self._draw_mishap(request, sending) if will_run else None)
        if served.reply.status in (400, 402, 404):
            self.refused.add((request.key or "").partition(":")[0])
        if served.reply.status == 409:
            world.reach("race", "409 from a key in use")
        self._books.after_change()
        return served

    def _list(self, request):
        world, asking = self._world, (self._world.task.name, request.path)
        if world.strikes("list is cut short"):
            return protocol.Served(Reply(200, {"data": []} | world.rng.choice(({"has_more": True}, {}))))
        if "starting_after" not in request.params:
            self._endless_lists.discard(asking)
        if asking in self._endless_lists or world.strikes("list never ends"):
            self._endless_lists.add(asking)
            first = {name: value for name, value in request.params.items() if name != "starting_after"}
            reply = protocol.serve(self._books, request._replace(params=first | {"limit": 1})).reply
            return protocol.Served(reply._replace(body=reply.body | {"has_more": True}))
        if world.strikes("list comes in small pages"):
            request = request._replace(params=request.params | {"limit": 1})
        return protocol.serve(self._books, request)

    def _refuse(self, request):
        self.refused.add((request.key or "").partition(":")[0])
        return protocol.Served(_REFUSAL)

    def _is_in_storm(self, request):
        return self._world.is_stormy and request.path.endswith(self._world.focus or "")

    def _remembers(self, key):
        first_use = self._books.objects.get("key", key)
        if first_use is None:
            return False
        expired = self._world.time > first_use["answered_at"] + protocol.KEY_LIFE_SECONDS
        if expired or self._world.strikes("provider forgets a key early"):
            self._books.objects.remove("key", key)
            self._world.reach("race", "key used again after the provider forgot it")
            return False
        return True

    def _is_in_the_gap(self, request, sending):
        """Rule 5's first gap: the same partial refund was made after the sender's fresh read, and its key is gone."""
        if request.path != "/v1/refunds" or sending.refunds_seen is None:
            return False
        charge = refunds.charge_for(self._books, request.params)
        return request.params["amount"] < charge["amount_captured"] and any(
            tag(made, "refund") == tag(request.params, "refund") and made["id"] not in sending.refunds_seen
            for made in self._books.all("refund", charge["id"])
        )

    def _draw_mishap(self, request, sending):
        if self._is_in_storm(request):
            return "error_before"
        if self._strikes("stored 500, work done later", request):
            self._land_later(request, sending, past_its_key=True)
            return "error_before"
        if self._strikes("stored 500, nothing done", request):
            return "error_before"
        if self._strikes("stored 500, work done", request):
            return "error_after"
        return "slow" if self._strikes("key in use", request) else None

    def _spoil(self, request, served):
        if served is None or served.mishap == "answer_lost" or self._strikes("answer lost", request):
            return Unknown("connection_lost")
        reply = served.reply
        if self._strikes("answer unreadable", request):
            return Reply(reply.status, {})
        if reply.status == 200 and "status" in reply.body and self._strikes("answer has an unknown status", request):
            return reply._replace(body=reply.body | {"status": _UNKNOWN_STATUS})
        return reply

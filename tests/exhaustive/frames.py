"""All that a suspended coroutine holds, as a value: two with equal contents will do the same from here on."""

import gc
from dataclasses import fields, is_dataclass
from datetime import datetime, timedelta
from functools import cache
from types import AsyncGeneratorType, CellType, CoroutineType, FunctionType, GeneratorType, MethodType

from pydantic import BaseModel

from ledger.domain.payment import Charge, Payment
from ledger.guard.creating import _Creation
from ledger.guard.paying import Sender
from ledger.guard.refunding import _Refunding
from ledger.guard.run import GuardedCall
from ledger.processor.run import PaymentRun

_PLAIN = frozenset({type(None), bool, int, float, str, bytes, datetime, timedelta})
_FRAME_OF = {CoroutineType: "cr_frame", GeneratorType: "gi_frame", AsyncGeneratorType: "ag_frame"}
_RUNS = (PaymentRun, GuardedCall, _Creation, _Refunding, Sender)
_ITERATORS = (type(iter(range(0))), type(iter(())), type(iter([])))
# What an `async for` waits on. It holds its generator and nothing else.
_NEXT_ITEM = "async_generator_asend"


class Reader:
    """Whatever it does not understand stands only for itself, which can split states and never merge them."""

    def __init__(self, constants):
        self._numbers = {}
        # Each object is kept, so that its id is never used again.
        self._known = {id(thing): (thing, self._number(id(thing))) for thing in constants}

    def contents(self, coroutine):
        return self._read([coroutine], {})

    def _number(self, contents):
        return (self._numbers.setdefault(contents, len(self._numbers)),)

    def _read(self, things, met):
        contents = []
        for thing in things:
            kind = type(thing)
            if kind in _PLAIN:
                contents.append(thing)
            elif known := self._known.get(id(thing)) or met.get(id(thing)):
                contents.append(known[1])
            else:
                contents.append(self._read_new(thing, kind, met))
        return tuple(contents)

    def _read_new(self, thing, kind, met):
        if parts_of := _unchanging(kind):
            number = self._number((kind, self._read(parts_of(thing), met)))
            if kind in (Payment, Charge):  # the same ones come up again and again
                self._known[id(thing)] = thing, number
            return number
        if (parts := _parts(thing, kind)) is None:
            self._known[id(thing)] = thing, (number := self._number(id(thing)))
            return number
        met[id(thing)] = thing, ("met before", len(met))
        return self._number((kind, self._read(parts, met)))


@cache
def _unchanging(kind):
    """How to take apart a value of this kind, if it is one that never changes."""
    if issubclass(kind, tuple):
        return iter
    if issubclass(kind, BaseModel):
        return lambda model: vars(model).values()
    if is_dataclass(kind) and kind.__dataclass_params__.frozen:
        names = [field.name for field in fields(kind)]
        return lambda value: [getattr(value, name) for name in names]
    return None


def _parts(thing, kind):
    if kind in _FRAME_OF:
        frame = getattr(thing, _FRAME_OF[kind])
        names = frame.f_locals
        # The collector's view has the operand stack too: the loops under way, and the coroutine that is awaited.
        held = [part for part in gc.get_referents(thing) if part is not frame and part is not names]
        return [frame.f_lasti, " ".join(names), *held]
    if kind is FunctionType:
        return thing.__code__, thing.__closure__, thing.__defaults__, thing.__kwdefaults__
    if kind is MethodType:
        return thing.__func__, thing.__self__
    if kind is dict:
        return thing.items()
    if kind in (list, set):
        return thing
    if kind is CellType or kind.__name__ == _NEXT_ITEM:
        return gc.get_referents(thing)
    if kind in _ITERATORS:
        return thing.__reduce__()[1:]
    if kind is range:
        return thing.start, thing.stop, thing.step
    return vars(thing).items() if kind in _RUNS else None

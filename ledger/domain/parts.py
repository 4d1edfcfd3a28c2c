"""A payment's charges, or a charge's refunds: a tuple that is no slower to search when it holds thousands."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import compress
from operator import is_not
from typing import Protocol, Self, TypeVar

# Nearly every tuple is shorter than this, and is quicker to go through than to index.
FEW = 8


class _Part(Protocol):
    @property
    def id(self) -> str: ...

    def has_id(self, some_id: str) -> bool: ...

    def ids_since(self, earlier: Self | None) -> Iterable[str]:
        """Every id that it has and `earlier` lacked, and perhaps others that it has."""


Part = TypeVar("Part", bound=_Part)


class Parts(tuple[Part, ...]):
    """What is worked out about a long one passes to its successor, so that no event goes through them all."""

    def get(self, own_id: str | None) -> Part | None:
        for part in self._from_first_with(own_id) if len(self) > FEW else self:
            if part.id == own_id:
                return part
        return None

    def find(self, some_id: str | None) -> Part | None:
        """The first that has this id, ours or the provider's."""
        for part in self._from_first_with(some_id) if len(self) > FEW else self:
            if some_id and part.has_id(some_id):
                return part
        return None

    def add(self, part: Part) -> Self:
        longer = type(self)((*self, part))
        if len(self) > FEW:
            self._hand_down(longer, len(self), None)
        return longer

    def put(self, part: Part) -> Self:
        """Replaces the part with the same id, or adds it last."""
        size = len(self)
        for place in range(self._first_places.get(part.id, size) if size > FEW else 0, size):
            if self[place].id == part.id:
                parts = list(self)
                parts[place] = part
                changed = type(self)(parts)
                if size > FEW:
                    self._hand_down(changed, place, self[place])
                return changed
        return self.add(part)

    def changed_since(self, earlier: Self) -> Sequence[Part]:
        """Those that are not the very ones that `earlier` has in their places. A few come all together."""
        if self is earlier:
            return ()
        return [*compress(self, map(is_not, self, earlier)), *self[len(earlier) :]] if len(self) > FEW else self

    def _from_first_with(self, some_id: str | None) -> Iterable[Part]:
        return map(self.__getitem__, range(self._first_places.get(some_id or "", len(self)), len(self)))

    @cached_property
    def _first_places(self) -> dict[str, int]:
        """No part before this place has the id. The one there may have lost it since, in a merge."""
        return {name: place for place in reversed(range(len(self))) for name in self[place].ids_since(None)}

    def _hand_down(self, successor: Self, place: int, replaced: Part | None) -> None:
        known, names = self._first_places, successor[place].ids_since(replaced)
        gained = {name: place for name in names if name not in known or known[name] > place}
        successor._first_places = known | gained if gained else known

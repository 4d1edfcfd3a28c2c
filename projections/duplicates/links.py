"""Names that turn out to mean one thing, such as our id for a customer and the provider's."""

from collections.abc import Hashable, Iterable
from typing import Generic, TypeVar

Name = TypeVar("Name", bound=Hashable)


class Links(Generic[Name]):
    """Linked names go by one of them, their root. `linked` holds every name that has been linked, and no other."""

    def __init__(self, linked: Iterable[tuple[Name, Name]] = ()) -> None:
        self.linked = {each: root for name, root in linked for each in (name, root)}

    def root(self, name: Name) -> Name:
        while (parent := self.linked.get(name, name)) != name:
            self.linked[name] = self.linked[parent]  # shortens the way for next time
            name = parent
        return name

    def link(self, one: Name, other: Name) -> Name | None:
        """Returns the root that is one no longer, if two have become one."""
        stays, goes = self.root(one), self.root(other)
        if stays == goes:
            return None
        # A newcomer takes the other's name, so that a long history is not renamed again and again.
        if stays not in self.linked and goes in self.linked:
            stays, goes = goes, stays
        self.linked[stays] = self.linked[goes] = stays
        return goes

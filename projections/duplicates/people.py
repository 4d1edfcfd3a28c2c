"""Who paid. Our id for a customer and the provider's are one person once a charge has named both."""

from collections.abc import Iterable


def payer_name(
    customer: str | None, provider_customer: str | None, email: str | None, fingerprint: str | None
) -> str | None:
    """`email` is the address in lower case, or the token that stands for it."""
    return customer or provider_customer or email or fingerprint


class People:
    """A person goes by one of their names. `linked` holds every name that has been linked, and no other."""

    def __init__(self, linked: Iterable[tuple[str, str]] = ()) -> None:
        self.linked = {each: person for name, person in linked for each in (name, person)}

    def person(self, name: str) -> str:
        while (parent := self.linked.get(name, name)) != name:
            self.linked[name] = self.linked[parent]  # shortens the way for next time
            name = parent
        return name

    def link(self, ours: str, theirs: str) -> str | None:
        """Returns the name that a person went by until now, if two have become one."""
        stays, goes = self.person(ours), self.person(theirs)
        if stays == goes:
            return None
        # A newcomer takes the other's name, so that a long history is not renamed again and again.
        if stays not in self.linked and goes in self.linked:
            stays, goes = goes, stays
        self.linked[stays] = self.linked[goes] = stays
        return goes

"""The names under which people and programs act. Each goes on every event that its holder causes, for ever."""

import re
import unicodedata

from ledger.domain.events.operations import SERVICE_ACTOR
from ledger.domain.refusals import invalid
from ledger.domain.text import holds_email

SERVICE_ACTORS = (SERVICE_ACTOR, "processor", "reconciler", "cleanup", "check-provider")

_WITH_SYSTEM_USER = re.compile(r"(.+) \(system user (.+)\)")


def check_actor_name(field: str, name: str) -> str:
    if not name.strip() or len(name) > 100 or not name.isprintable():
        raise invalid(field, "must be 1 to 100 printable characters")
    if holds_email(name):
        raise invalid(field, "must not be an email address, which could never be erased from the log")
    if _WITH_SYSTEM_USER.fullmatch(name):
        raise invalid(field, "must not end in `(system user ...)`, which the command line adds")
    return name


def check_key_name(name: str) -> None:
    if _folded(check_actor_name("name", name)) in SERVICE_ACTORS:
        raise invalid("name", f"must not be one that the service uses for itself: {', '.join(SERVICE_ACTORS)}")


def command_line_actor(system_user: str, given: str | None) -> str:
    """Anyone can type any name, so the system user's stands beside it."""
    check_actor_name("system user", system_user)
    name = check_actor_name("--as", given) if given else system_user
    if name == system_user and _folded(name) not in SERVICE_ACTORS:
        return name
    return f"{name} (system user {system_user})"


def names_in(actor: str) -> tuple[str, ...]:
    both = _WITH_SYSTEM_USER.fullmatch(actor)
    return both.groups() if both else (actor,)


def may_be_one_person(actor: str, other: str) -> bool:
    return not set(map(_folded, names_in(actor))).isdisjoint(map(_folded, names_in(other)))


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold()

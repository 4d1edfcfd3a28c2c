"""A history in words, for whoever must find out why a seed fails."""

from pydantic import BaseModel

from ledger.providers.stripe.transport import Reply, Request
from ledger.store.records import Recorded
from tests.simulation.world import START


def narrate(world):
    return "\n".join(
        f"{time - START:12.3f}  {who:<12} {' '.join(map(_shown, words))}" for time, who, words in world.story
    )


def _shown(word):
    match word:
        case Recorded():
            return f"{word.stream} v{word.version} {word.type} {word.data}"
        case Request():
            amount = word.params.get("amount") or word.params.get("amount_to_capture") or ""
            return f"{word.method} {word.path} {word.key or ''} {amount}".rstrip()
        case Reply():
            return f"{word.status} {_object(word.body)}{' (replayed)' if word.replayed else ''}"
        case BaseModel():
            return word.model_dump_json(exclude_defaults=True)
    return str(word)


def _object(body):
    if error := body.get("error"):
        return error.get("code") or error["type"]
    if "data" in body:
        return f"[{', '.join(map(_object, body['data']))}]"
    return f"{body.get('id')} {body.get('status')}"

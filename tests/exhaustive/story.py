"""The steps to a broken rule, in words."""

from itertools import pairwise

from ledger.domain.payment import Payment
from ledger.providers.stripe.transport import Reply, Request
from tests.exhaustive.processes import Call, Command, Listening
from tests.exhaustive.snapshots import Statement


def narrate(model, path):
    lines, workers = [], list(path[0][3:])
    for before, after in pairwise(path):
        for (what, process, result), is_fault, state in _steps_between(model, before, after):
            who = "" if process is None else _name(process.command) or _follow(workers, process, state)
            words = (process and _shown(process.call), f"FAULT: {what}" if is_fault else what, _shown(result))
            lines.append(f"{len(lines) + 1:3} {who:<9} {' -> '.join(filter(None, words))}")
    return "\n".join(lines)


def _steps_between(model, before, after):
    """One step or fault, and the foregone steps that the search took with it."""
    ways = [(step, False, state) for step, state in model.steps(before)]
    ways += [(step, True, state) for step, state in model.faults(before)]
    way = next((way for way in ways if way[2] == after), None)
    yield (way := way or next(way for way in ways if model.hurried(way[2]) == after))
    state = way[2]
    while state != after:
        step, state = model.foregone_step(state)
        yield step, False, state


def _name(command):
    return f"caller {command.who}" if isinstance(command, Call) else command and "shop"


def _follow(workers, process, state):
    """Names the worker that took a step, and notes where it now stands. A state does not say which is which."""
    standing = list(state[3:])
    index = next(i for i in (0, 1) if _process(workers[i]) in (process, None) and workers[1 - i] in standing)
    standing.remove(workers[1 - index])
    (workers[index],) = standing
    return f"worker {index + 1}"


def _process(worker):
    return worker.process if isinstance(worker, Listening) else worker


def _shown(thing):
    match thing:
        case Command(key, charge_id):
            return f"for the {'refund' if charge_id else 'charge'}, under {key}"
        case Call():
            return f"caller {thing.who}, under {thing.key}"
        case Statement("append", (append,)):
            return f"append {', '.join(event.stored_as[0] for write in append.writes for event in write.events)}"
        case Statement(method):
            return method
        case Request():
            return f"{thing.method} {thing.path} {thing.key or ''}".rstrip()
        case Reply():
            return f"{thing.status} {_object(thing.body)}{' (replayed)' if thing.replayed else ''}"
        case Payment():
            return f"version {thing.version}"
        case tuple():
            return "found"
    return thing


def _object(body):
    if "data" in body:
        return f"[{', '.join(map(_object, body['data']))}]"
    return body["error"].get("code") or "error" if "error" in body else f"{body['id']} {body['status']}"

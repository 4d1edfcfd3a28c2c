"""What an apology says. The template is the shop's; everything put into it is only ever text."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import jinja2

from ledger.cleanups.apologies.settings import LetterStyle
from ledger.cleanups.rules import totals_of
from ledger.domain.events.cleanups import CleanupItem
from ledger.domain.payment import Payment
from ledger.domain.refusals import Code, Refusal

USUAL_TEMPLATE = Path(__file__).with_name("apology.txt")
MAX_TEMPLATE_CHARACTERS = 65_536


class Line(NamedTuple):
    """One refunded charge."""

    amount: int
    currency: str
    charged_at: datetime
    customer: str | None = None
    reference: str | None = None
    description: str | None = None
    last4: str | None = None


class Letter(NamedTuple):
    subject: str
    body: str


class BadTemplate(Refusal):
    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(Code.INVALID_REQUEST, f"ONCELEDGER_APOLOGY_TEMPLATE: {path.name} {cause}")


class Template:
    """Read anew for each use, so that a mended template needs no restart."""

    def __init__(self, style: LetterStyle) -> None:
        self._path = style.template or USUAL_TEMPLATE
        self._style = style
        environment = jinja2.Environment(undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True)
        try:
            with self._path.open(encoding="utf-8-sig") as file:
                text = file.read(MAX_TEMPLATE_CHARACTERS + 1)
            if len(text) > MAX_TEMPLATE_CHARACTERS:
                raise BadTemplate(self._path, f"has over {MAX_TEMPLATE_CHARACTERS:,} characters")
            # The subject is split off before anything is filled in, so no value can end it or begin a header.
            first, _, body = text.lstrip().partition("\n")
            label, _, subject = first.partition(":")
            if label.strip().lower() != "subject" or not subject.strip() or not body.strip():
                raise BadTemplate(self._path, "must begin with a line such as 'Subject: Sorry', and go on to the text")
            self._subject = environment.from_string(subject)
            self._body = environment.from_string("\n" + body)
        except OSError as error:
            raise BadTemplate(self._path, f"cannot be read: {error.strerror}") from None
        except UnicodeDecodeError:
            raise BadTemplate(self._path, "must be saved as UTF-8") from None
        except (RecursionError, SyntaxError):
            raise BadTemplate(self._path, "is nested too deeply") from None
        except jinja2.TemplateSyntaxError as error:
            raise BadTemplate(self._path, f"line {error.lineno}: {error.message}") from None

    def fill(self, lines: Sequence[Line]) -> Letter:
        totals = totals_of((line.amount, line.currency) for line in lines)
        _, zone, money = self._style
        values = {
            "customer": _one_line(lines[0].customer),
            "total": " and ".join(money(total.amount, total.currency) for total in totals),
            "refunds": [
                {
                    "amount": money(line.amount, line.currency),
                    "currency": line.currency,
                    "date": line.charged_at.astimezone(zone).date().isoformat(),
                    "reference": _one_line(line.reference),
                    "description": _one_line(line.description),
                    "last4": _one_line(line.last4),
                }
                for line in lines
            ],
        }
        try:
            return Letter(_one_line(self._subject.render(values)), self._body.render(values).strip() + "\n")
        except (jinja2.TemplateError, TypeError, ValueError, ArithmeticError, RecursionError) as error:
            raise BadTemplate(self._path, f"cannot be filled in: {error}") from None


def line_of(item: CleanupItem, amount: int, payments: Mapping[str, Payment]) -> Line:
    charge = payments[item.duplicate.stream].charge(item.duplicate.id)
    last4 = charge.card.last4 if charge.card else None
    reference = item.duplicate.reference or item.kept.reference
    return Line(amount, item.currency, charge.created_at, item.customer, reference, charge.terms.description, last4)


def _one_line(text: str | None) -> str:
    return " ".join("".join(c if c.isprintable() else " " for c in text or "").split())

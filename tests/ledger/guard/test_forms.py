import ast
import re
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path
from urllib.parse import parse_qsl

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ledger.guard import params
from ledger.guard.errors import GuardError
from ledger.guard.forms import MAX_FIELDS, Form, parse_form

RULES = params.GuardRules("enforce", b"secret", ignored=("metadata[attempt]",))
PIECES = [
    b"confirm",
    b"metadata",
    b"a",
    b"[",
    b"]",
    b"[]",
    b"[a]",
    b"%5B",
    b"=",
    b"=true",
    b"&",
    b";",
    b"%",
    b"+",
    b"\xff",
]
quick = settings(max_examples=300, derandomize=True, deadline=None, database=None)


def form(text):
    return parse_form(b"", text.encode())


@quick
@given(st.lists(st.sampled_from(PIECES), max_size=12).map(b"".join) | st.binary(max_size=40))
def test_any_bytes_are_refused_or_read_as_another_parser_reads_them(body):
    try:
        found = parse_form(b"", body)
    except GuardError as error:
        assert error.status == 400
    else:
        assert list(found.fields) == parse_qsl(body.decode(), keep_blank_values=True)
        assert parse_form(b"", found.encode()) == found


@quick
@given(
    st.dictionaries(st.text("ab &=%é", max_size=4).filter(bool), st.text(st.characters(codec="utf-8", min_codepoint=1)))
)
def test_any_value_reaches_stripe_as_it_came_and_order_makes_no_other_terms(metadata):
    fields = tuple((f"metadata[{name}]", value) for name, value in metadata.items())

    assert parse_form(b"", Form(fields).encode()).hash_of("metadata") == metadata
    assert RULES.digests(Form(fields), False) == RULES.digests(Form(fields[::-1]), False)


NAMES = [
    *("amount", "currency", "confirm", "customer", "description", "metadata", "metadata[order_id]"),
    *("payment_intent_data", "payment_intent_data[metadata]", "payment_intent_data[metadata][order_id]"),
]
VALUES = st.sampled_from(["", "1", "usd", "isk", "true", "a@b.c", "9" * 15]) | st.text(st.characters(codec="utf-8"))


@settings(quick, max_examples=150)
@given(st.dictionaries(st.sampled_from(NAMES), VALUES, max_size=3), st.booleans())
def test_any_create_is_refused_or_goes_on_as_a_readable_form_with_our_mark_and_no_confirm(changes, is_session):
    fields = {"amount": "500", "currency": "usd", "metadata[order_id]": "1"} | changes
    try:
        found = parse_form(b"", Form(tuple(fields.items())).encode())
        reference = params.require_reference(RULES.reference_in(found, is_session))
        params.terms_of(found, is_session, None)
        places = params.SESSION_METADATA if is_session else ("metadata",)
        sent = params.marked(params.create_part(found), {"onceledger_reference": reference}, *places)
    except GuardError as error:
        assert error.status == 400
    else:
        assert RULES.reference_in(parse_form(b"", sent.encode()), is_session) == reference
        assert not params.confirms(sent)


@pytest.mark.parametrize(
    "text",
    [
        "a=1&a=1",
        "a=1&a[b]=1",
        "a[b]=1&a=",
        "a[b]=1&a%5Bb%5D=2",
        "[a]=1",
        "a]=1",
        "a",
        "a=%zz",
        "a=%ff",
        "a=%00",
        '{"a":1}',
    ],
)
def test_what_could_be_read_two_ways_is_refused(text):
    with pytest.raises(GuardError):
        form(text)


def test_too_many_parameters_are_refused():
    with pytest.raises(GuardError, match="invalid_request"):
        form("a[]=1&" * MAX_FIELDS)


@pytest.mark.parametrize("text", ["confirm=1", "confirm[]=true", "confirm=yes"])
def test_a_confirm_that_is_not_plainly_true_or_false_is_refused(text):
    with pytest.raises(GuardError):
        params.confirms(form(text))


def test_only_what_the_manual_names_is_left_out_of_the_terms():
    def terms(more):
        return RULES.digests(form(f"amount=5&{more}"), False).terms

    same = ["expand[]=a", "metadata[attempt]=2", "payment_method=pm_1", "confirm=True&off_session=true"]
    other = ["metadata[attempts]=2", "shipping[name]=a", "payment_method_options[a]=1", "new_parameter=1"]
    assert {terms(more) for more in same} == {terms("")}
    assert len({terms(more) for more in ("", *other)}) == 1 + len(other)


@pytest.mark.parametrize(
    ("text", "key", "reference"),
    [
        ("metadata[order_id]=a&metadata[cart]=b&metadata[onceledger_reference]=c", "cart", "c"),
        ("metadata[order_id]=a&metadata[cart]=b", "cart", "b"),
        ("metadata[order_id]=null&metadata[reference]=+a+", "cart", "a"),
        ("payment_intent_data[metadata][order_id]=a", None, "a"),
        ("client_reference_id=a", None, None),
        ("client_reference_id=a&metadata[order_id]=b", "client_reference_id", "a"),
    ],
)
def test_the_reference_is_the_first_that_is_no_placeholder(text, key, reference):
    assert params.GuardRules("enforce", b"", key).reference_in(form(text), is_session=True) == reference


def test_a_create_is_sent_nothing_that_stripes_types_allow_only_with_a_confirm():
    source = Path(find_spec("stripe").origin).parent / "params/_payment_intent_create_params.py"
    types = {node.name: node for node in ast.parse(source.read_text()).body if isinstance(node, ast.ClassDef)}

    def only_with_a_confirm(type_name, outer):
        for field, doc in pairwise(types[type_name].body):
            if isinstance(field, ast.AnnAssign) and isinstance(doc, ast.Expr):
                name = f"{outer}[{field.target.id}]" if outer else field.target.id
                if re.search(r"(?i)\bonly (be )?(set|used|provided)( \w+)? \W*confirm", doc.value.value):
                    yield name
                for inner in types.keys() & set(re.findall(r"\w+", ast.unparse(field.annotation))):
                    yield from only_with_a_confirm(inner, name)

    own = Form(tuple((name, "a") for name in only_with_a_confirm("PaymentIntentCreateParams", "")))

    assert {"off_session", "payment_method_options[blik][code]"} <= dict(own.fields).keys()
    assert params.create_part(own.plus({"confirm": "true"})) == Form()
    assert params.confirm_part(own) == own

import ast
from pathlib import Path

import projections


def test_no_report_appends_to_the_log():
    """An append needs the record `Append`, or an aggregate's `change`. import-linter holds the third way."""
    modules = list(Path(projections.__file__).parent.rglob("*.py"))
    appending = [
        module.name
        for module in modules
        for node in ast.walk(ast.parse(module.read_text("utf-8")))
        if isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2] in ("Append", "change")
    ]

    assert modules and not appending

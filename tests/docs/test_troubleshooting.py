"""The troubleshooting page has every condition and reason that the operator can set, and no other."""

import ast
import re

from harness.layout import REPOSITORY

SOURCE = REPOSITORY / "operator/servicepool"
PAGE = (REPOSITORY / "docs/troubleshooting.md").read_text()
# Which argument of each call is a reason. A claim or a reservation that is refused takes the problem's title.
REASON_AT = {"condition": 2, "Trouble": 0, "Ending": 0, "retire": 2, "problem": 0}
ONLY_OVER_HTTP = {"KeyReused", "LeaseOver", "TooManyRequests", "Unavailable"}


def texts(expression, function):
    """What it can be, as far as its function says. Other values were made by another of these calls."""
    match expression:
        case ast.Constant(str(text)):
            yield text
        case ast.IfExp(body=one, orelse=other):
            yield from (*texts(one, function), *texts(other, function))
        case ast.Name(name):
            for node in ast.walk(function):
                if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == name:
                    yield from texts(node.value, function)


def calls():
    for path in (*SOURCE.glob("core/**/*.py"), *SOURCE.glob("controllers/**/*.py")):
        for definition in ast.parse(path.read_text()).body:
            for node in ast.walk(definition):
                if isinstance(node, ast.Call):
                    yield ast.unparse(node.func).rpartition(".")[2], node, definition


def test_every_reason_has_a_row():
    reasons = set()
    for name, call, definition in calls():
        if name in REASON_AT:
            position = REASON_AT[name]
            named = (keyword.value for keyword in call.keywords if keyword.arg == "reason")
            for argument in (*call.args[position : position + 1], *named):
                reasons.update(texts(argument, definition))
    first_cells = re.findall(r"^\|([^|]*)\|", PAGE, re.MULTILINE)
    assert set(re.findall(r"`(\w+)`", " ".join(first_cells))) == reasons - ONLY_OVER_HTTP


def test_every_condition_has_a_heading():
    made = ((call, definition) for name, call, definition in calls() if name == "condition")
    conditions = {text for call, definition in made for text in texts(call.args[0], definition)}
    assert set(re.findall(r"^#+ `(\w+)`", PAGE, re.MULTILINE)) == conditions

import pytest

from servicepool.api.pool import Blueprint
from servicepool.core.facts import Node
from servicepool.core.placement.acceptance import Acceptance, Request
from servicepool.core.placement.expressions import program
from servicepool.core.placement.rules import Lens, fault_in

NODES = [
    Node("a.utk.edu", {"cpu": 4000, "memory": 2**33}, {"disk": "ssd", "servicepool.io/speed": "2.5"}),
    Node("b.ucsd.edu", {"cpu": 2000, "memory": 2**32}, {"servicepool.io/speed": "fast", "x/y": "z"}),
]


def fault(members=4, **placement):
    return fault_in(Blueprint(template={}, members=members, placement=placement))


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("nodes.map(n, n.speed).sum()", 3.5),
        ("nodes.map(n, n.speed).min()", 1),
        ("nodes.map(n, n.free.cpu).max()", 4),
        ('nodes.map(n, n.free.memory).sum() >= quantity("12Gi")', True),
        ('nodes.map(n, "disk" in n.labels).count()', 1),
        ('nodes.filter(n, has(n.labels.disk) && n.labels["disk"] == "ssd").count() == 1', True),
        ('nodes.all(n, suffix(n.name, [".utk.edu", ".ucsd.edu"]))', True),
        ("nodes.map(n, size(n.labels)).distinct().count()", 1),
        ('nodes.exists(n, ("x" + "/y") in n.labels)', True),
        ('nodes.map(n, n["load"]["cpu"]).sum()', 0.75),
    ],
)
def test_expressions_see_what_they_name(text, value):
    compiled = program(text, "group")
    views = [Lens(compiled).view(node, node.allocatable, {"cpu": 1000}) for node in NODES]
    assert compiled.value({"nodes": views}) == value


@pytest.mark.parametrize(
    ("placement", "words"),
    [
        ({"filter": "node.speed >"}, "spec.placement.filter: line 1, column 13: Syntax error"),
        ({"rank": "1.0 +\n nodez"}, "spec.placement.rank: line 2, column 2: undeclared reference to 'nodez'"),
        ({"rank": "nodes.map(n, n.sped).sum()"}, "line 1, column 16: no field sped"),
        ({"filter": "nodes.size() > 1"}, "undeclared reference to 'nodes'"),
        ({"require": "members"}, "spec.placement.require: it must give true or false"),
        ({"weight": "node.name"}, "spec.placement.weight: it must give a number"),
        ({"weight": "node.speed * 2"}, "write 2.0"),
        ({"rank": "(" * 17 + "1" + ")" * 17}, "column 17: brackets may be nested 16 deep"),
        ({"require": "nodes.all(a, nodes.all(b, nodes.all(c, true)))"}, "column 33: loops may be nested 2"),
        ({"rank": '["x"]' + ".map(s, s + s)" * 40 + ".count()"}, "may repeat a value 16 times"),
        ({"filter": 'node.name.matches("a")'}, "matches is not offered"),
        ({"rank": "-" * 1000 + "!"}, "spec.placement.rank"),
        ({"filter": "]) .map( '"}, "spec.placement.filter"),
    ],
)
def test_a_bad_expression_is_refused_with_its_place(placement, words):
    assert words in fault(**placement)


def test_what_a_group_may_cost_depends_on_its_size():
    pairs = "nodes.all(a, nodes.all(b, a.speed <= 2.0 * b.speed))"
    assert fault(32, require=pairs) is None
    assert "the most is 50000" in fault(100, require=pairs)


def test_brackets_in_strings_and_missing_labels_are_no_fault():
    assert fault(filter=f'node.labels["a b"] == "{"(" * 40}" // {"[" * 40}') is None


def test_an_owner_chooses_requests_and_a_bad_annotation_closes_only_its_node():
    acceptance = Acceptance()
    acceptance.set("picky", 'request.namespace == "physics" && request.resources.cpu <= 2')
    acceptance.set("typo", "request.namespce == 'physics'")
    acceptance.set("long", "true" + " " * 2000)
    acceptance.set("open", None)
    small = Request("physics", "pool", "", 0, 1, (("cpu", 2000),))
    assert acceptance.refusing(small) == {"typo", "long"}
    assert acceptance.refusing(small._replace(namespace="art")) == {"picky", "typo", "long"}
    assert "column 9: no field namespce" in acceptance.refusal("typo", small)
    acceptance.set("typo", None)
    assert acceptance.refusing(small) == {"long"}

import pytest

from servicepool.core.facts import Node, Taint
from servicepool.core.placement.eligibility import exclusion

NODE = Node("one", {}, {"disk": "ssd", "cores": "8"}, (Taint("soft", "", "PreferNoSchedule"),))
TAINTED = Node("two", {}, taints=(Taint("gpu", "yes", "NoSchedule"),))


def term(key, operator, *values, part="matchExpressions"):
    return {part: [{"key": key, "operator": operator, "values": list(values)}]}


@pytest.mark.parametrize(
    ("terms", "fits"),
    [
        ([term("disk", "In", "ssd")], True),
        ([term("disk", "NotIn", "ssd")], False),
        ([term("absent", "NotIn", "ssd")], True),
        ([term("absent", "Exists"), term("absent", "DoesNotExist")], True),
        ([term("cores", "Gt", "8")], False),
        ([term("cores", "Lt", "16")], True),
        ([term("disk", "Gt", "1")], False),
        ([term("disk", "Exists") | term("metadata.name", "In", "two", part="matchFields")], False),
        ([{}], False),
    ],
)
def test_any_term_may_match_and_all_of_it_must(terms, fits):
    assert (exclusion({"nodeSelectorTerms": terms}, NODE) is None) == fits


@pytest.mark.parametrize(
    ("toleration", "fits"),
    [
        ({"operator": "Exists"}, True),
        ({"key": "gpu", "value": "yes"}, True),
        ({"key": "gpu", "value": "no"}, False),
        ({"key": "gpu", "operator": "Exists", "effect": "NoExecute"}, False),
    ],
)
def test_a_taint_must_be_tolerated(toleration, fits):
    assert (exclusion({"tolerations": [toleration]}, TAINTED) is None) == fits

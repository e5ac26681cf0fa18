"""Spares leave a node that nothing else keeps in use."""

from collections import Counter
from dataclasses import replace

import pytest

from servicepool.api.placement import ZONE_LABEL
from servicepool.core.facts import Pod
from servicepool.core.leasing.pools.consolidation import PATIENCE
from tests.core.leasing.stage import RESET, Stage

LONG = 2 * PATIENCE


def apart(room=4, lonely=None, busy=None, **pool):
    """Two spares and a DaemonSet's pod on one node, and another workload on a second."""
    stage = Stage(check_every=5)
    stage.set_node("lonely", 9, **lonely or {})
    stage.put_pod(Pod("agent", "lonely", {"slots": 1}, daemon=True))
    stage.pool(idle=2, **pool)
    stage.run(10)
    stage.set_node("busy", room + 1, **busy or {})
    stage.intrude("busy")
    stage.settle()
    return stage


def members(stage):
    return Counter(pod.node for pod in stage.pods.values() if pod.owner)


@pytest.mark.parametrize("pool", [{}, {"members": 2}, {"placement": {"filter": "true"}}, {"sites": {}}])
def test_spares_move_once_after_a_while_and_the_pool_is_never_short(pool):
    stage = apart(**pool)
    pods = members(stage)["lonely"]
    stage.run(PATIENCE - 20)
    assert members(stage) == {"lonely": pods}
    for _ in range(150):
        stage.run(1)
        assert stage.phases()["Idle"] >= 2
    assert members(stage) == {"busy": pods}
    stage.run(LONG)
    assert stage.created == 4


@pytest.mark.parametrize(
    "obstacle",
    [
        {"room": 1},
        {"maxInstances": 3},
        {"maxInstances": 3, "placement": {"filter": "true"}},
        {"busy": {"labels": {ZONE_LABEL: "other"}}},
        {"busy": {"cordoned": True}},
        {"lonely": {"permanent": True}},
        {"placement": {"filter": 'node.name == "lonely"'}},
        {"placement": {"require": 'nodes.all(n, n.name == "lonely")'}},
        {"placement": {"rank": 'nodes.map(n, n.name == "lonely").count()'}},
        {"performance": {}, "lonely": {"labels": {"servicepool.io/speed": "2"}}},
    ],
)
def test_none_moves_unless_all_can_go_where_they_are_as_well_off(obstacle):
    stage = apart(**obstacle)
    stage.run(LONG)
    assert stage.created == 2 and members(stage) == {"lonely": 2}


def test_none_moves_to_a_node_that_holds_only_spares_and_daemons():
    stage = apart()
    (other,) = (pod for pod in stage.pods.values() if pod.node == "busy")
    stage.remove_pod(other.uid)
    stage.put_pod(replace(other, uid="second-agent", daemon=True))
    stage.run(LONG)
    assert stage.created == 2


def test_each_lease_on_the_node_starts_the_wait_again_however_short_it_is():
    stage = apart(hooks=RESET, recycle={"policy": "Reuse"}, room=9)
    stage.set_node("busy", 10, cordoned=True)  # so that the refills go to the first node too
    stage.run(PATIENCE - 100)
    stage.release(stage.lease().id)
    stage.run(10)
    stage.set_node("busy", 10)
    stage.run(PATIENCE - 100)
    assert members(stage) == {"lonely": 2}


def test_a_spare_that_is_leased_while_its_successor_warms_stays():
    stage = apart()
    while stage.created == 2:
        stage.run(1)
    lease = stage.lease()
    stage.run(60)
    assert lease.warm and lease.id in stage.leases() and stage.phases()["Idle"] == 2

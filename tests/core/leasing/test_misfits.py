"""Pools and edits that no node can take."""

import pytest

from servicepool.api import kinds
from servicepool.api.placement import ZONE_LABEL
from tests.core.leasing.stage import Stage, condition

MISFITS = {
    "dsik": {"placement": {"filter": 'node.labels["dsik"] == "ssd"'}},
    "not at one of data.sites": {"data": {"size": "1G", "sites": ["pariss"], "placement": "Local"}},
}
TOO_WIDE = {"members": 9}


def in_paris(slots=4):
    stage = Stage()
    for name in ("a", "b"):
        stage.set_node(name, slots, labels={"disk": "ssd", ZONE_LABEL: "paris"})
    return stage


def ready(stage):
    return condition(stage.status(kinds.POOL, "pool"))


@pytest.mark.parametrize("cause", MISFITS)
def test_a_pool_without_spares_says_that_no_node_matches_before_any_request(cause):
    stage = in_paris()
    stage.pool(idle=0, **MISFITS[cause])
    stage.run(1)
    assert (ready(stage).status, ready(stage).reason) == ("False", "NoMatch") and cause in ready(
        stage
    ).message
    stage.set_node("c", 1, labels={"dsik": "ssd", ZONE_LABEL: "pariss"})
    stage.run(1)
    assert ready(stage).status == "True"


def test_a_pool_without_spares_is_ready_while_an_autoscaler_keeps_no_node():
    stage = Stage()
    stage.pool(idle=0, placement={"filter": 'node.labels["disk"] == "ssd"'})
    stage.run(1)
    assert ready(stage).status == "True"


@pytest.mark.parametrize(("idle", "sites"), [(0, None), (3, None), (3, {})])
@pytest.mark.parametrize("edit", [*MISFITS.values(), TOO_WIDE])
def test_an_edit_that_fits_nowhere_leaves_the_old_revision_serving(edit, idle, sites):
    stage = in_paris()
    stage.pool(idle=idle, sites=sites)
    stage.settle()
    stage.release(stage.lease().id)
    stage.run(30)
    created = stage.created
    stage.pool(idle=idle, sites=sites, **edit)
    stage.run(60)
    assert (stage.status(kinds.POOL, "pool").idle, stage.created) == (idle, created)
    assert ready(stage).reason in ("NoMatch", "NoCapacity") and "serves meanwhile" in ready(stage).message
    tickets = [stage.acquire() for _ in range(4)]
    stage.run(30)
    assert all(stage.result(ticket).lease for ticket in tickets)
    assert stage.status(kinds.POOL, "pool").idle == idle
    stage.reserve("later", start=stage.now + 9999, duration=60)
    assert stage.status(kinds.RESERVATION, "later").phase == "Booked"


def test_an_edit_that_needs_more_nodes_asks_for_them_and_then_rolls_out():
    stage = in_paris()
    stage.pool(idle=1)
    stage.run(30)
    stage.pool(idle=1, **TOO_WIDE)
    stage.run(30)
    assert stage.shown["pool", ""] == 1
    stage.set_node("c", 4)
    stage.run(30)
    assert ready(stage).status == "True" and not stage.shown["pool", ""]
    assert len(stage.pods) == len(stage.lease().endpoint.members) == 9


@pytest.mark.parametrize("edit", [{"image": "newer"}, {"placement": {"filter": '"disk" in node.labels'}}])
def test_an_edit_that_fits_in_place_of_the_old_spares_rolls_through_a_full_cluster(edit):
    stage = in_paris(slots=1)
    stage.pool(idle=2)
    stage.run(30)
    stage.pool(idle=2, **edit)
    stage.run(60)
    status = stage.status(kinds.POOL, "pool")
    assert [stored.spec.revision for stored in stage.instances.values()] == [status.shapes[0].revision] * 2
    assert status.idle == 2 and ready(stage).status == "True"


@pytest.mark.parametrize(
    ("sites", "links", "known"),
    [
        (["paris"], [], True),
        (["paris", "lyonn"], [], False),
        (["vault"], [{"sites": ["paris", "vault"]}], True),
    ],
)
def test_a_site_that_nothing_else_names_is_pointed_out(sites, links, known):
    stage = in_paris()
    stage.pool(idle=0, data={"size": "1G", "sites": sites}, performance={"network": {"links": links}})
    stage.run(1)
    said = condition(stage.status(kinds.POOL, "pool"), "SitesKnown")
    assert (said.status, "lyonn" in said.message, ready(stage).status) == (str(known), not known, "True")

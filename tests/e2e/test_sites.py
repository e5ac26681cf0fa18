"""Leases go to the site that the planner chooses, through each door, and keep off places that fail."""

import pytest

import servicepool
from servicepool.api import kinds, names
from tests.e2e.support.kube import eventually, shell

PERFORMANCE = {"profile": {"compute": {"occupancy": 1}}, "network": {"betweenSites": {"bandwidth": "1M"}}}


@pytest.fixture
def placement(space, cluster):
    """Each worker is a site, under a label of the test's own."""
    label = f"test.servicepool.io/site-{space}"
    for node, site in zip(cluster.workers, "abc", strict=False):
        space.kubectl("label", "node", node, f"{label}={site}")
    yield {"siteLabel": label}
    space.kubectl("label", "node", "--all", f"{label}-")


@pytest.fixture
def client(space, cluster):
    with servicepool.Client(kubeconfig=str(cluster.kubeconfig), namespace=space.name) as opened:
        yield opened


def site_of(claim):
    return claim["status"]["endpoint"]["members"][0]["site"]


def test_a_lease_goes_to_its_data_within_the_caps(space, client, placement):
    sites = {"maxLeases": {"b": 1, "typo": 1}}
    space.pool(template=shell(), idle=3, sites=sites, placement=placement, performance=PERFORMANCE)
    space.until_pool(idle=3)
    inputs = [{"size": "1Gi", "sites": ["b", "archive"]}, {"size": 2_000_000, "sites": ["c"]}]
    member = client.acquire("pool", work=100_000, inputs=inputs).endpoint.members[0]
    assert (member.site, member.image) == ("b", shell()["spec"]["containers"][0]["image"])
    assert site_of(space.claim("second", work=100_000, inputs=inputs)) == "c"
    space.claim("capped", wait=False, avoid=["a", "c"])
    space.until_reason(kinds.CLAIM, "capped", "AtSiteLimit")
    shown = space.until_pool(leased=2)["status"]["sites"]
    assert {site["name"]: (site["nodes"], site["leased"]) for site in shown} == {
        "a": (1, 0), "b": (1, 1), "c": (1, 1), "typo": (0, 0)
    }  # fmt: skip
    space.patch(kinds.POOL, "pool", {"spec": {"sites": {"maxLeases": {"b": 2}}}})
    assert site_of(space.until_phase(kinds.CLAIM, "capped", "Bound")) == "b"


def test_pods_that_the_scheduler_places_keep_to_their_site_too(space, placement):
    apart = {"labelSelector": {"matchLabels": {"no": "pod"}}, "topologyKey": "kubernetes.io/hostname"}
    template = shell(
        affinity={"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}}
    )
    space.pool(template=template, idle=0, sites={"planner": "RoundRobin"}, placement=placement)
    assert [site_of(space.claim(f"claim-{index}")) for index in range(4)] == ["a", "b", "c", "a"]
    assert not any(names.PINNED_ANNOTATION in pod["metadata"]["annotations"] for pod in space.pods())


def test_a_site_whose_instances_keep_failing_is_avoided(space, client, placement):
    space.pool(template=shell(), idle=0, placement=placement)

    def avoided():
        return space.get(kinds.POOL, "pool")["status"]["shapes"][0].get("avoided")

    def fail_once_more():
        lease = client.acquire("pool", avoid=["b", "c"])
        space.delete(kinds.POD, lease.endpoint.members[0].name)
        space.until_phase(kinds.INSTANCE, lease.instance, "Failed")
        return avoided()

    assert ("Site", "a") in [(each["kind"], each["name"]) for each in eventually(fail_once_more, interval=2)]
    assert {client.acquire("pool", avoid=["c"]).endpoint.members[0].site for _ in range(3)} == {"b"}

"""QoS classes on a full cluster: who goes first, who may ask, what is taken back, and what an edit does."""

import queue
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from servicepool import Client
from servicepool.api import kinds
from servicepool.api.spelling import format_time
from tests.e2e.support.kube import checked, condition, eventually, manifest, moment, phase, shell, throughout

ACQUIRE = "/pools/pool/leases"


def offer(space, slot, *classes, idle=None, name="pool", **spec):
    """A pool of one-slot instances. `idle` gives some of its classes a fixed buffer."""
    sizes = {each: (idle or {}).get(each, 0) for each in classes}
    entries = [{"name": each, "minIdle": size, "maxIdle": size} for each, size in sizes.items()]
    space.pool(name, shell(resources={slot: 1}), classes=entries, **spec)
    space.until_pool(name, idle=sum(sizes.values()))


def tune(space, name, **spec):
    generation = space.patch(kinds.QOS_CLASS, name, {"spec": spec})["metadata"]["generation"]
    space.until(kinds.QOS_CLASS, name, lambda obj: condition(obj).get("observedGeneration") == generation)


def waits(space, name, reason, pool="pool", **spec):
    """Makes a claim, and returns what it says of its wait."""
    space.claim(name, pool, wait=False, **spec)
    return space.until_reason(kinds.CLAIM, name, reason)["message"]


def bound(space):
    claims = space.list(kinds.CLAIM)
    return {
        claim["metadata"]["name"]: claim["status"]["lease"] for claim in claims if phase(claim) == "Bound"
    }


def reserve(space, name, count):
    spec = {"pool": "pool", "count": count, "start": format_time(int(time.time()) + 86400), "duration": "1h"}
    space.create(kinds.RESERVATION, name, spec)
    return space.until(kinds.RESERVATION, name, phase)


@pytest.fixture
def in_background():
    threads = ThreadPoolExecutor(8)
    yield threads.submit
    threads.shutdown(wait=False)


@pytest.fixture
def api(space, operator):
    with operator.client(space, space.user("hub", "create", "list", "delegate")) as client:
        yield client


def test_gold_takes_idle_instances_and_goes_first_until_an_edit(
    space, slots, qos_classes, api, in_background
):
    gold = qos_classes("gold", priority=100, objective={"wait": "0s", "percentile": 99})
    bronze = qos_classes("bronze", priority=0)
    offer(space, slots(1), bronze, gold, idle={bronze: 1})
    first = checked(api.post(ACQUIRE, json={"qosClass": gold}))
    assert not space.instances("pool", "Idle")

    early = in_background(api.post, ACQUIRE)
    space.until_pool(waiting=1)
    late = in_background(api.post, ACQUIRE, json={"qosClass": gold})
    wanted = {"leased": 1, "waiting": 1, "use": "100%", "attainment": 0}
    space.until(kinds.QOS_CLASS, gold, lambda obj: wanted.items() <= obj.get("status", {}).items())
    api.delete(f"/leases/{first['id']}")
    second = checked(late.result())
    assert not early.done()

    last = in_background(api.post, ACQUIRE, json={"qosClass": gold})
    space.until_pool(waiting=2)
    tune(space, bronze, priority=200)
    assert checked(api.get(f"/leases/{second['id']}"))["expiresAt"] == second["expiresAt"]
    api.delete(f"/leases/{second['id']}")
    checked(early.result())
    space.delete(kinds.POOL, "pool")
    assert last.result().status_code == 409


def test_gold_stays_warm_while_bronze_waits(space, slots, qos_classes, api):
    gold, bronze = qos_classes("gold", priority=100), qos_classes("bronze", priority=0)
    offer(space, slots(1, 1), bronze, gold, idle={gold: 1})
    space.claim("running")
    assert "kept warm for a higher class" in waits(space, "waiting", "HigherClassFirst")
    lease = checked(api.post(ACQUIRE, json={"qosClass": gold}))
    assert lease["warm"]
    api.delete(f"/leases/{lease['id']}")
    eventually(lambda: space.instances("pool", "Idle"))
    assert checked(api.post(ACQUIRE, json={"qosClass": gold}))["warm"]
    assert set(bound(space)) == {"running"}


def test_bronze_gets_its_promised_start_while_gold_waits(space, slots, qos_classes):
    gold, bronze = qos_classes("gold", priority=100), qos_classes("bronze", priority=0)
    slot = slots(1)
    offer(space, slot, bronze, gold)
    space.claim("holder", qosClass=gold, duration="8s")
    space.claim("patient", wait=False, duration="1m")
    tune(space, bronze, share={"guaranteed": "100%"})
    promise = space.until(kinds.CLAIM, "patient", lambda c: "promisedStart" in c.get("status", {}))["status"]
    tune(space, bronze, share=None)
    # Too long to fit before the promise, whatever slack that was given.
    assert f"short by 1 {slot}" in waits(space, "pushy", "NoCapacity", qosClass=gold, duration="1h")
    lease = space.until_phase(kinds.CLAIM, "patient", "Bound")["status"]["lease"]
    assert moment(lease["grantedAt"]) <= moment(promise["promisedStart"])
    assert "pushy" not in bound(space)


def test_a_tenant_that_holds_less_goes_before_one_that_asked_earlier(
    space, slots, qos_classes, api, in_background
):
    offer(space, slots(1, 1), qos_classes("shared", priority=0))
    eager = [in_background(api.post, ACQUIRE, json={"onBehalfOf": "eager"}) for _ in range(4)]
    space.until_pool(leased=2, waiting=2)
    modest = in_background(api.post, ACQUIRE, json={"onBehalfOf": "modest"})
    space.until_pool(waiting=3)
    api.delete(f"/leases/{checked(api.get('/leases'))['items'][0]['id']}")
    assert checked(modest.result())["onBehalfOf"] == "modest"
    assert sum(request.done() for request in eager) == 2
    space.delete(kinds.POOL, "pool")
    assert sorted(request.result().status_code for request in eager) == [201, 201, 409, 409]


def test_quotas_hold_through_every_door_and_follow_an_edit(space, slots, qos_classes, api):
    limited = qos_classes("limited", priority=0, quota={"leasesPerNamespace": 2, "leasesPerHolder": 1})
    offer(space, slots(2, 1), limited)
    space.claim("ann", onBehalfOf="ann")
    assert "leasesPerHolder" in waits(space, "ann-again", "OverQuota", onBehalfOf="ann")
    checked(api.post(ACQUIRE, json={"onBehalfOf": "bob"}))
    for user, field in (("bob", "leasesPerHolder"), ("cyd", "leasesPerNamespace")):
        refused = api.post(ACQUIRE, json={"onBehalfOf": user})
        assert refused.status_code == 429 and field in refused.json()["detail"]
    too_many = reserve(space, "too-many", 3)
    assert phase(too_many) == "Refused" and "quota" in condition(too_many)["message"]
    assert phase(reserve(space, "within", 2)) == "Booked"

    tune(space, limited, quota={"leasesPerNamespace": 3, "leasesPerHolder": 2})
    space.until_phase(kinds.CLAIM, "ann-again", "Bound")
    leases = bound(space)
    tune(space, limited, quota={"leasesPerNamespace": 0})
    throughout(lambda: bound(space) == leases and len(space.instances("pool", "Leased")) == 3, 1)


def test_acting_for_another_needs_the_verb_delegate(space, operator, slots, qos_classes):
    offer(space, slots(1), qos_classes("any", priority=0))
    plain = space.user("plain", "create")
    space.user("hub", "create", "delegate")
    with operator.client(space, plain) as client:
        refused = client.post(ACQUIRE, json={"onBehalfOf": "ann"})
    assert refused.status_code == 403 and "delegate" in refused.json()["detail"]

    def claim_as(user):
        body = manifest(kinds.CLAIM, user, {"pool": "pool", "onBehalfOf": "ann"})
        headers = {"Impersonate-User": space.username(user)}
        return space.http.post(kinds.CLAIM.path(space.name), json=body, headers=headers)

    refused = claim_as("plain")
    assert refused.status_code == 403 and "delegate" in refused.json()["message"]
    checked(claim_as("hub"))
    assert space.until_phase(kinds.CLAIM, "hub", "Bound")["status"]["lease"]["onBehalfOf"] == "ann"


def test_a_class_says_who_may_use_it_and_its_absence_is_explained(space, slots, qos_classes, api):
    select = qos_classes(
        "select", priority=1, maxMembers=1, namespaceSelector={"matchLabels": {"paid": "yes"}}
    )
    space.pool(template=shell(resources={slots(1): 1}), idle=0, classes=[{"name": select}], wait=False)
    space.until_reason(kinds.POOL, "pool", "NamespaceNotSelected")
    assert api.post(ACQUIRE).status_code == 403
    assert "namespaceSelector" in waits(space, "barred", "Forbidden")
    assert "namespaceSelector" in condition(reserve(space, "barred", 1))["message"]

    space.patch(kinds.NAMESPACE, space.name, {"metadata": {"labels": {"paid": "yes"}}})
    space.until_reason(kinds.POOL, "pool", "Usable", "ClassesUsable")
    space.claim("admitted")
    space.pool("gangs", idle=0, members=2, classes=[{"name": select}], wait=False)
    space.until_reason(kinds.POOL, "gangs", "TooManyMembers")

    leases = bound(space)
    space.delete(kinds.QOS_CLASS, select)
    assert select in space.until_reason(kinds.POOL, "pool", "ClassNotFound", "ClassesUsable")["message"]
    assert bound(space) == leases
    space.create(kinds.QOS_CLASS, select, {"priority": 1})
    space.until_reason(kinds.POOL, "pool", "Usable", "ClassesUsable")


def test_batch_borrows_up_to_its_limit_and_gives_back_its_youngest_lease(space, slots, qos_classes, api):
    # Of one priority, so that only the guarantee can take anything.
    interactive = qos_classes("interactive", priority=0, share={"guaranteed": "34%"})
    batch = qos_classes("batch", priority=0, preemptible=True, preemptionNotice="4s", share={"limit": "67%"})
    slot = slots(2, 1)
    offer(space, slot, batch, interactive)
    space.claim("old")
    space.claim("middle")
    assert f"short by 1 {slot}" in waits(space, "young", "AtShareLimit")
    tune(space, batch, share=None)
    space.until_phase(kinds.CLAIM, "young", "Bound")
    before = bound(space)

    space.claim("owed", wait=False, qosClass=interactive)
    warned = space.until(kinds.CLAIM, "young", lambda claim: condition(claim, "Preempted"))
    assert phase(warned) == "Bound" and warned["status"]["lease"]["preempted"]
    lease = space.until_phase(kinds.CLAIM, "owed", "Bound")["status"]["lease"]
    assert moment(lease["grantedAt"]) >= moment(warned["status"]["lease"]["expiresAt"])
    lost = space.until_phase(kinds.CLAIM, "young", "Lost")
    assert condition(lost)["reason"] == "Preempted"

    assert api.post(ACQUIRE, json={"qosClass": interactive, "timeout": "1s"}).status_code == 503
    assert bound(space) == {"old": before["old"], "middle": before["middle"], "owed": lease}


def test_only_a_preemptible_lease_is_taken_and_its_holder_is_told(space, slots, qos_classes, api):
    gold, bronze = qos_classes("gold", priority=100), qos_classes("bronze", priority=0)
    offer(space, slots(1, 1), bronze, gold)
    space.claim("safe")
    tune(space, bronze, preemptible=True, preemptionNotice="4s")
    renew = f"/leases/{checked(api.post(ACQUIRE))['id']}/renew"
    space.claim("first", wait=False, qosClass=gold)
    eventually(lambda: checked(api.post(renew)).get("preempted"))
    assert "preempted" in api.post(renew, json={"duration": "1h"}).json()["detail"]
    space.until_phase(kinds.CLAIM, "first", "Bound")
    assert api.post(renew).json()["reason"] == "Preempted"
    waits(space, "second", "NoCapacity", qosClass=gold)
    assert not bound(space)["safe"].get("preempted")


def test_the_library_passes_the_notice_on(space, cluster, slots, qos_classes):
    gold = qos_classes("gold", priority=100)
    bronze = qos_classes("bronze", priority=0, preemptible=True, preemptionNotice="3s")
    offer(space, slots(1), bronze, gold)
    news = queue.SimpleQueue()
    with (
        Client(cluster.kubeconfig, namespace=space.name) as client,
        client.lease("pool", on_behalf_of="ann", on_preempted=news.put, on_lost=news.put) as lease,
    ):
        assert lease.details.on_behalf_of == "ann"
        space.claim("urgent", wait=False, qosClass=gold)
        assert news.get(timeout=60) == lease.expires_at and lease.preempted
        assert news.get(timeout=60).reason == "Preempted"


def test_a_job_of_a_lower_priority_class_yields_to_a_request(space, slots):
    slot = slots(1, 1)
    low = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "value": 10}
    space.apply(low | {"metadata": {"name": space.name}})
    try:
        for name, more in (("low", {"priorityClassName": space.name}), ("usual", {})):
            template = shell(resources={slot: 1}, restartPolicy="Never", **more)
            job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}}
            space.apply(job | {"spec": {"template": template, "backoffLimit": 0}})

        def running():
            pods = space.list(kinds.POD, "job-name")
            return {pod["metadata"]["labels"]["job-name"] for pod in pods if phase(pod) == "Running"}

        eventually(lambda: running() == {"low", "usual"})
        space.pool(template=shell(resources={slot: 1}), idle=1, wait=False)
        space.until_reason(kinds.POOL, "pool", "NoCapacity")
        assert running() == {"low", "usual"}
        space.claim("first")
        waits(space, "second", "NoCapacity")
        assert running() == {"usual"}
    finally:
        space.delete(kinds.PRIORITY_CLASS, space.name)


def test_licences_are_counted_across_namespaces(space, spaces):
    other, licence = spaces(), f"solver-{space}"
    for each in (space, other):
        each.pool(idle=0, consumes={licence: 2})
    waits(space, "first", "CountedResourceNotFound")
    space.create(kinds.COUNTED_RESOURCE, licence, {"count": 3})
    try:
        space.until_phase(kinds.CLAIM, "first", "Bound")
        assert "short by 1" in waits(other, "second", "CountExhausted")
        space.until(kinds.COUNTED_RESOURCE, licence, lambda obj: obj.get("status", {}).get("used") == 2)
        space.patch(kinds.COUNTED_RESOURCE, licence, {"spec": {"count": 4}})
        other.until_phase(kinds.CLAIM, "second", "Bound")
    finally:
        space.delete(kinds.COUNTED_RESOURCE, licence)

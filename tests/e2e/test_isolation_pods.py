"""Labels, owners and statuses that a tenant writes make no pod an instance's member."""

import base64
from functools import partial

import pytest

from harness.outsider import outsider
from servicepool.api import kinds, names
from tests.e2e.support.gateway import calculator_pool, deployed_gateway, refusal
from tests.e2e.support.kube import Space, calculator, condition, eventually, shell


@pytest.fixture
def tenants(cluster):
    with outsider(cluster) as one, outsider(cluster) as other:
        yield one, other


def space_of(holder):
    return Space(holder.cluster, holder.namespace)


def value(holder, lease):
    with deployed_gateway(holder).client(lease) as http:
        return http.get("/value")


def own_total(space, pod):
    """None until it listens."""
    response = space.http.get(f"{kinds.POD.path(space.name, f'{pod}:8080', 'proxy')}/value")
    return response.json() if response.is_success else None


def test_look_alike_pods_get_no_traffic_and_no_hook_and_are_not_deleted(tenants):
    holder = tenants[0]
    home, abroad = map(space_of, tenants)
    holder.apply(calculator_pool(minIdle=1, maxInstances=1))
    holder.await_idle("calculator")
    (instance,) = home.instances("calculator")
    real = home.get(kinds.POD, f"{instance}-0")["metadata"]
    labels, owners = real["labels"], real["ownerReferences"]
    # The garbage collector would delete a pod whose only owner is in another namespace.
    namespace = abroad.get(kinds.NAMESPACE, abroad.name)["metadata"]
    anchor = {"apiVersion": "v1", "kind": "Namespace", "name": abroad.name, "uid": namespace["uid"]}
    copies = [
        (home, "labelled", {"labels": labels}),
        (home, f"{instance}-00", {"labels": labels, "ownerReferences": owners}),
        (abroad, f"{instance}-0", {"labels": labels, "ownerReferences": [*owners, anchor]}),
    ]
    for space, name, metadata in copies:
        space.create(kinds.POD, name, calculator()["spec"], annotations=real["annotations"], **metadata)
    placeholder = "calculator-placeholder-mine"
    home.create(kinds.POD, placeholder, shell()["spec"], labels={names.PLACEHOLDER_LABEL: "calculator"})
    for space, name, _ in copies:
        space.until(kinds.POD, name, lambda pod: condition(pod).get("status") == "True")

    lease = holder.acquire("calculator", parameters={"initial": 7})
    assert [member["name"] for member in lease["endpoint"]["members"]] == [f"{instance}-0"]
    assert value(holder, lease).json() == {"value": 7}
    for space, name, _ in copies:
        assert eventually(partial(own_total, space, name)) == {"value": 0}

    holder.release(lease)
    eventually(lambda: not home.get(kinds.POD, f"{instance}-0"))
    for space, name in [(home, "labelled"), (home, placeholder), (abroad, f"{instance}-0")]:
        assert "deletionTimestamp" not in space.get(kinds.POD, name)["metadata"]


def test_a_member_stays_one_whatever_its_labels_say(cluster):
    with outsider(cluster) as holder:
        space = space_of(holder)
        holder.apply(calculator_pool(minIdle=1, maxInstances=2))
        first, second = (holder.acquire("calculator", parameters={"initial": n}) for n in (1, 2))
        for lease, label in [(first, second["instance"]), (second, None)]:
            changes = {"metadata": {"labels": {names.INSTANCE_LABEL: label}}}
            space.patch(kinds.POD, f"{lease['instance']}-0", changes)
        assert [value(holder, lease).json()["value"] for lease in (first, second)] == [1, 2]
        holder.release(second)
        eventually(lambda: not space.get(kinds.POD, f"{second['instance']}-0"))
        assert value(holder, first).json() == {"value": 1}


def test_a_forged_status_leads_to_no_other_tenants_pod_or_token(tenants):
    victim, forger = tenants
    for holder in tenants:
        holder.apply(calculator_pool(minIdle=1, maxInstances=1))
    theirs = victim.acquire("calculator", parameters={"initial": 1})
    target = space_of(victim).get(kinds.INSTANCE, theirs["instance"])["status"]
    space = space_of(forger)

    # With the pool full the claim waits, and is told that it holds the victim's lease.
    mine = forger.acquire("calculator", parameters={"initial": 2})
    space.claim("forged", "calculator", tokenSecret="loot", wait=False)
    space.until_phase(kinds.CLAIM, "forged", "Pending")
    summary = {field: theirs[field] for field in ("id", "grantedAt", "expiresAt")}
    bound = {"phase": "Bound", "instance": theirs["instance"], "lease": summary}
    space.patch(kinds.CLAIM, "forged", {"status": bound}, "status")

    def forge(field):
        space.patch(kinds.INSTANCE, mine["instance"], {"status": {field: target[field]}}, "status")

    forge("endpoint")
    assert value(forger, mine).json() == {"value": 2}
    forge("incarnations")
    assert eventually(lambda: not (answer := value(forger, mine)).is_success and refusal(answer)) in (
        410,
        502,
    )

    # The forged instance fails, which makes room for the claim.
    claim = space.until(kinds.CLAIM, "forged", lambda claim: claim["status"].get("tokenSecret"))
    token = base64.b64decode(space.get(kinds.SECRET, "loot")["data"]["token"]).decode()
    assert value(forger, {"token": token, "instance": claim["status"]["instance"]}).json() == {"value": 0}
    assert refusal(value(forger, theirs | {"token": token})) == 403
    assert value(victim, theirs).json() == {"value": 1}

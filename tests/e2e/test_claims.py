"""A ServiceClaim waits, binds, renews, expires and releases."""

import base64
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from servicepool.api import kinds, names
from tests.e2e.support.kube import (
    calculator,
    condition,
    eventually,
    manifest,
    moment,
    phase,
    shell,
    throughout,
)


def instance_of(claim):
    return claim["status"]["instance"]


def test_a_claim_gets_a_warm_instance_and_the_next_holder_a_fresh_one(space):
    space.pool(template=calculator(), idle=1)
    warm = set(space.instances("pool", "Idle"))

    first = space.claim("first")
    used, endpoint = instance_of(first), first["status"]["endpoint"]
    assert {used} == warm and first["status"]["lease"]["warm"]
    assert endpoint["address"] == f"http://{used}-0.pool.{space}.svc:8080"
    assert endpoint["referenceParameters"] == {"serviceInstanceId": used}
    assert endpoint["ports"] == {"http": 8080}
    assert endpoint["members"][0]["ip"] == space.pods(used)[0]["status"]["podIP"]
    assert condition(first)["observedGeneration"] == 1
    assert space.call(used, "/add", {"value": 3}) == {"value": 3}
    space.until_pool(idle=1, leased=1)
    assert "Bound" in space.kubectl("get", "serviceclaims").stdout
    eventually(lambda: "Normal  Bound" in space.kubectl("describe", "serviceclaim", "first").stdout)

    space.delete(kinds.CLAIM, "first")
    eventually(lambda: not space.pods(used))
    assert space.call(instance_of(space.claim("second")), "/getValue") == {"value": 0}


def test_a_claim_waits_for_its_pool_and_an_empty_pool_starts_an_instance(space):
    space.claim("early", wait=False)
    assert "pool" in space.until_reason(kinds.CLAIM, "early", "PoolNotFound")["message"]
    space.pool(idle=0, wait=False)
    assert not space.until_phase(kinds.CLAIM, "early", "Bound")["status"]["lease"]["warm"]
    assert len(space.instances()) == 1


def test_a_claim_renews_up_to_the_limit_and_then_expires(space):
    space.pool(idle=1, lease={"maxDuration": "1h"})
    lease = space.claim("mine", duration="10m", ttlAfterFinished="2s")["status"]["lease"]

    def length():
        return moment(space.get(kinds.CLAIM, "mine")["status"]["lease"]["expiresAt"]) - moment(
            lease["grantedAt"]
        )

    space.patch(kinds.CLAIM, "mine", {"spec": {"duration": "20m"}})
    eventually(lambda: length() == pytest.approx(1200, abs=0.01))
    space.patch(kinds.CLAIM, "mine", {"spec": {"duration": "2h"}})
    assert "maxDuration" in space.until_reason(kinds.CLAIM, "mine", "Refused", "Renewed")["message"]
    assert length() == pytest.approx(1200, abs=0.01)

    space.patch(kinds.CLAIM, "mine", {"spec": {"duration": "1s"}})
    expired = space.until_phase(kinds.CLAIM, "mine", "Expired")
    assert "endpoint" not in expired["status"]
    eventually(lambda: not space.pods(instance_of(expired)) and not space.get(kinds.CLAIM, "mine"))


def test_a_claim_that_renews_itself_outlives_its_duration(space):
    space.pool(idle=1)
    space.claim("mine", duration="3s", autoRenew=True)
    throughout(lambda: phase(space.get(kinds.CLAIM, "mine")) == "Bound", 5)


def test_a_claim_lasts_while_its_annotation_beats(space):
    space.pool(idle=1)
    space.claim("mine", heartbeat="1s")
    for beat in range(8):
        claim = space.patch(
            kinds.CLAIM, "mine", {"metadata": {"annotations": {names.HEARTBEAT_ANNOTATION: str(beat)}}}
        )
        assert phase(claim) == "Bound"
        time.sleep(0.5)
    space.until_reason(kinds.CLAIM, "mine", "HeartbeatMissed")


def test_a_claim_fails_at_its_timeout_and_says_what_it_waited_for(space):
    space.pool(idle=0, maxInstances=1)
    space.claim("first")
    space.claim("second", timeout="2s", wait=False)
    assert "maxInstances" in condition(space.until_phase(kinds.CLAIM, "second", "Failed"))["message"]


def test_the_token_goes_to_a_secret_and_nowhere_else(space, operator):
    space.pool(template=calculator(), idle=1, hooks={"onLease": {"path": "/lease"}})
    claim = space.claim("mine", tokenSecret="key", parameters={"initial": 918273645})
    assert space.call(instance_of(claim), "/getValue") == {"value": 918273645}
    token = base64.b64decode(space.get(kinds.SECRET, "key")["data"]["token"]).decode()
    with operator.client(space, token) as api:
        assert api.post(f"/leases/{claim['status']['lease']['id']}/renew").status_code == 200
    public = f"{claim['status']}{space.instances()}{space.list(kinds.EVENT)}{operator.logs()}"
    assert token not in public and "918273645" not in public


def test_a_holder_is_the_claims_creator_for_good(space):
    space.pool(idle=1)
    space.user("app", "create", "get", "patch")

    def apply(name, holder):
        text = str(manifest(kinds.CLAIM, name, {"pool": "pool", "holder": holder}))
        return space.kubectl(
            "apply", "--as", space.username("app"), "-f", "-", stdin=f"---\n{text}", check=False
        )

    assert "your own user name" in apply("forged", "someone-else").stderr
    assert apply("mine", space.username("app")).returncode == 0
    assert space.until_phase(kinds.CLAIM, "mine", "Bound")["status"]["lease"]["holder"] == space.username(
        "app"
    )
    assert "holder cannot be changed" in apply("mine", "someone-else").stderr


def test_row_6_a_claim_made_again_while_the_operator_is_down_gets_another_instance(space, operator):
    space.pool(template=calculator(), idle=1)
    used, kept = instance_of(space.claim("mine")), space.claim("kept")
    space.call(used, "/add", {"value": 7})
    with operator.stopped():
        space.delete(kinds.CLAIM, "mine")
        space.claim("mine", wait=False)
    fresh = instance_of(space.until_phase(kinds.CLAIM, "mine", "Bound"))
    assert fresh != used and space.call(fresh, "/getValue") == {"value": 0}
    eventually(lambda: not space.pods(used))
    assert space.get(kinds.CLAIM, "kept")["status"] == kept["status"]


def test_row_7_claims_that_race_scale_down_rollout_and_expiry_get_live_instances(space):
    space.pool(idle=4)
    disturbances = [
        lambda: space.patch(kinds.POOL, "pool", {"spec": {"minIdle": 0, "maxIdle": 0}}),
        lambda: space.patch(kinds.POOL, "pool", {"spec": {"template": shell("exec sleep 9998")}}),
        lambda: space.patch(kinds.CLAIM, "claim-0-0", {"spec": {"duration": "1ms"}}),
    ]
    claims = {}
    with ThreadPoolExecutor(4) as threads:
        for round_, disturb in enumerate(disturbances):
            space.patch(kinds.POOL, "pool", {"spec": {"minIdle": 4, "maxIdle": 4}})
            space.until_pool(idle=4, leased=len(claims))
            disturbed = threads.submit(disturb)
            for claim in threads.map(space.claim, [f"claim-{round_}-{i}" for i in range(3)]):
                claims[claim["metadata"]["name"]] = instance_of(claim)
            disturbed.result()
    assert len(set(claims.values())) == 9
    del claims["claim-0-0"]

    def all_live():
        pods = {p["metadata"]["name"] for p in space.pods() if "deletionTimestamp" not in p["metadata"]}
        return set(space.instances("pool", "Leased")) >= set(claims.values()) and pods >= {
            f"{instance}-0" for instance in claims.values()
        }

    throughout(all_live, 2)


@pytest.mark.parametrize("mishap", ["deleted", "crashed"])
def test_row_18_a_lease_whose_pod_loses_its_state_is_lost_and_says_why(space, mishap):
    script = "until [ -e /tmp/die ]; do sleep 0.2; done; echo out of cheese; exit 3"
    space.pool(template=shell(script), idle=0)
    instance = instance_of(space.claim("mine"))
    if mishap == "deleted":
        space.delete(kinds.POD, f"{instance}-0")
    else:
        space.kubectl("exec", f"{instance}-0", "--", "touch", "/tmp/die")
    why = condition(space.until_phase(kinds.CLAIM, "mine", "Lost"))
    assert why["reason"] == "MemberFailed"
    assert "was deleted" in why["message"] if mishap == "deleted" else "out of cheese" in why["message"]
    eventually(lambda: not space.pods())

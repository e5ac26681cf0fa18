"""What one caller can learn of, or do to, another's leases."""

from types import SimpleNamespace

import pytest

from harness.outsider import outsider
from servicepool.api import kinds, names
from servicepool.api.http import MAX_BODY
from tests.e2e.support.gateway import calculator_pool, deployed_gateway, refusal
from tests.e2e.support.kube import Space, manifest


@pytest.fixture(scope="module")
def owner(cluster):
    with outsider(cluster) as owner:
        owner.apply(calculator_pool(minIdle=1, maxInstances=2))
        yield owner


@pytest.fixture(scope="module")
def space(cluster, owner):
    return Space(cluster, owner.namespace)


@pytest.fixture(scope="module")
def lease(owner):
    return owner.acquire("calculator", key="shared", parameters={"initial": 987654321})


@pytest.fixture(scope="module")
def stranger(cluster):
    """It may do anything in a namespace of its own, which has a pool of the same name."""
    with outsider(cluster) as stranger:
        stranger.apply(calculator_pool(minIdle=1, maxInstances=1))
        for role in ("admin", "servicepool-edit", "servicepool-admin"):
            account = f"--serviceaccount={stranger.namespace}:holder"
            stranger.kubectl("create", "rolebinding", role, f"--clusterrole={role}", account)
        yield stranger


@pytest.fixture(scope="module")
def callers(space, stranger):
    tokens = {
        "stranger": stranger.variables["SERVICEPOOL_TOKEN"],
        "colleague": space.user("colleague", "create", "list"),
        "admin": space.user("admin", "deletecollection"),
    }
    return SimpleNamespace(**{name: bearer(token) for name, token in tokens.items()})


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def calls_on(lease):
    return [
        ("POST", "pools/calculator/leases"),
        ("GET", "pools/calculator/instances"),
        ("GET", "pools/calculator/availability"),
        ("GET", "leases"),
        ("GET", f"leases/{lease['id']}"),
        ("DELETE", f"leases/{lease['id']}"),
        ("POST", f"leases/{lease['id']}/renew"),
    ]


def assert_untouched(owner, lease):
    assert owner.api.get(f"leases/{lease['id']}").json()["expiresAt"] == lease["expiresAt"]
    with deployed_gateway(owner).client(lease) as http:
        assert http.get("/value").json() == {"value": 987654321}


def test_another_namespaces_admin_is_refused_every_call_and_learns_nothing(owner, lease, callers):
    for method, path in calls_on(lease):
        real = owner.api.request(method, path, headers=callers.stranger)
        made_up = path.replace("calculator", "nothing")
        assert refusal(real) == 403, path
        assert real.json() == owner.api.request(method, made_up, headers=callers.stranger).json()
        for nobody in ({"Authorization": ""}, bearer("made-up")):
            assert refusal(owner.api.request(method, path, headers=nobody)) == 401, path
    assert_untouched(owner, lease)


def test_a_lease_id_or_key_means_nothing_in_another_namespace(owner, lease, stranger):
    assert refusal(stranger.api.get(f"leases/{lease['id']}")) == 404
    assert refusal(stranger.api.post(f"leases/{lease['id']}/renew", json={"duration": "1s"})) == 410
    stranger.release(lease)
    own = stranger.acquire("calculator", key="shared", parameters={"initial": 987654321})
    assert own["id"] != lease["id"]
    assert [item["id"] for item in stranger.api.get("leases").json()["items"]] == [own["id"]]
    with deployed_gateway(owner).client(lease | {"token": own["token"]}) as http:
        assert refusal(http.get("/value")) == 403
    assert refusal(owner.api.post(f"leases/{lease['id']}/renew", headers=bearer(own["token"]))) == 403
    assert_untouched(owner, lease)


def test_a_colleague_can_see_a_lease_but_not_use_renew_or_release_it(owner, lease, callers):
    path, colleague = f"leases/{lease['id']}", callers.colleague
    assert owner.api.get("leases", headers=colleague).json() == {"items": []}
    for seen in (path, "pools/calculator/instances"):
        text = owner.api.get(seen, headers=colleague).text
        assert lease["id"] in text and "sp1~" not in text
    assert "Lease-Token" not in owner.api.get(path, headers=colleague | {"Accept": "application/xml"}).headers
    assert refusal(owner.api.post(f"{path}/renew", headers=colleague)) == 403
    assert refusal(owner.api.delete(path, headers=colleague)) == 403

    body, headers = {"parameters": {"initial": 987654321}}, colleague | {"Idempotency-Key": "shared"}
    own = owner.api.post("pools/calculator/leases", json=body, headers=headers).json()
    assert own["instance"] != lease["instance"]
    renewed = owner.api.post(f"leases/{own['id']}/renew", json={"duration": "2h"}, headers=callers.admin)
    assert renewed.is_success and "sp1~" not in renewed.text
    assert owner.api.delete(f"leases/{own['id']}", headers=callers.admin).status_code == 204
    assert_untouched(owner, lease)


def test_a_leases_token_gives_the_lease_api_a_heartbeat_and_no_more(owner, lease):
    *others, (_, renew) = calls_on(lease)
    headers = bearer(lease["token"])
    for method, path in others:
        assert refusal(owner.api.request(method, path, headers=headers)) == 401, path
    assert refusal(owner.api.post(renew, json={"duration": "2h"}, headers=headers)) == 403
    assert owner.api.post(renew, headers=headers).is_success
    assert_untouched(owner, lease)


def test_nobody_can_claim_in_anothers_name(space, callers):
    claim = manifest(kinds.CLAIM, "borrowed", {"pool": "calculator", "holder": space.username("holder")})
    account = {"Impersonate-User": space.username("colleague")}
    response = space.http.post(kinds.CLAIM.path(space.name), json=claim, headers=account)
    assert response.status_code == 403 and "your own user name" in response.text


def test_the_roles_give_a_tenant_no_status_and_no_keys_and_the_gateway_no_writes(cluster, stranger):
    def may(user, namespace, *action):
        answer = cluster.kubectl("auth", "can-i", *action, "-n", namespace, "--as", user, check=False)
        return {"yes": True, "no": False}[answer.stdout.split()[0]]

    tenant, own = f"system:serviceaccount:{stranger.namespace}:holder", stranger.namespace
    assert may(tenant, own, "update", "serviceinstances")
    for resource in ("serviceinstances", "serviceclaims", "pods"):
        assert not may(tenant, own, "patch", resource, "--subresource=status")
    assert not may(tenant, own, "update", "servicepoolrecords")
    assert not may(tenant, names.SYSTEM_NAMESPACE, "get", f"secrets/{names.KEYS_SECRET}")
    operator, gateway = (
        f"system:serviceaccount:{names.SYSTEM_NAMESPACE}:{name}"
        for name in (names.OPERATOR_SERVICE, names.GATEWAY_SERVICE)
    )
    assert not may(operator, own, "get", "secrets") and not may(gateway, own, "get", "secrets")
    assert not may(gateway, own, "patch", "serviceinstances", "--subresource=status")


def test_no_token_or_parameter_is_in_a_status_an_event_or_a_log(cluster, owner, lease):
    assert_untouched(owner, lease)
    objects = owner.kubectl("get", "servicepools,serviceinstances,pods,events", "-o", "yaml")
    system = ("-n", names.SYSTEM_NAMESPACE, "-l", "app.kubernetes.io/part-of=servicepool")
    logs = cluster.kubectl("logs", *system, "--tail=-1", "--ignore-errors").stdout
    assert lease["id"] in objects and "listening on" in logs
    for text in (objects, logs):
        assert lease["token"].rpartition("~")[2] not in text and "987654321" not in text


def test_a_body_past_the_limit_is_refused(owner):
    body = {"parameters": {"padding": "x" * MAX_BODY}}
    assert refusal(owner.api.post("pools/calculator/leases", json=body)) == 413

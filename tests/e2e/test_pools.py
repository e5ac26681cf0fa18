"""A pool keeps its instances warm, rolls them, and says what is wrong when it cannot."""

import time

import pytest

from servicepool.api import kinds, names
from tests.e2e.support.kube import condition, eventually, manifest, phase, shell, throughout


def revisions(space, *phases):
    return {instance["spec"]["revision"] for instance in space.instances("pool", *phases).values()}


def test_a_pool_with_only_a_template_keeps_one_warm_and_follows_its_bounds(space):
    space.apply(manifest(kinds.POOL, "pool", {"template": shell()}))
    space.kubectl("wait", "--for=condition=Ready", "servicepool/pool", "--timeout=60s")
    space.until_pool(idle=1, target=1)
    space.patch(kinds.POOL, "pool", {"spec": {"minIdle": 3}})
    space.until_pool(idle=3)
    space.patch(kinds.POOL, "pool", {"spec": {"minIdle": 0, "maxIdle": 0}})
    eventually(lambda: not space.pods() and not space.instances())


def test_each_class_has_its_own_warm_shape(space, qos_classes):
    bronze, gold = qos_classes("bronze", priority=0), qos_classes("gold", priority=100)
    large = {"name": gold, "members": 2, "resources": {"requests": {"cpu": "15m"}}}
    space.pool(idle=1, classes=[{"name": bronze}, large])
    plain, better = space.claim("plain")["status"], space.claim("better", qosClass=gold)["status"]
    assert plain["lease"]["warm"] and better["lease"]["warm"]
    assert [len(status["endpoint"]["members"]) for status in (plain, better)] == [1, 2]
    for pod in space.pods(better["instance"]):
        assert pod["spec"]["containers"][0]["resources"]["requests"] == {"cpu": "15m"}
    space.claim("unknown", qosClass="platinum", wait=False)
    assert (
        "has no class platinum" in condition(space.until_phase(kinds.CLAIM, "unknown", "Failed"))["message"]
    )


@pytest.mark.parametrize(
    ("name", "spec", "complaint"),
    [
        ("a" * 63, {}, "at most 52 characters"),  # row 15
        ("with.dots", {}, "no dots"),
        ("pool", {"minIdle": 3, "maxIdle": 2}, "minIdle must not be above maxIdle"),
        ("pool", {"members": 0}, "spec.members"),
        ("pool", {"lease": {"maxDuration": "soon"}}, "spec.lease.maxDuration"),
        ("pool", {"recycle": {"policy": "Reuse"}}, "requires hooks.reset"),
        ("pool", {"minIdel": 1}, "minIdel"),
        ("pool", {"template": {"spec": {"containers": [{"name": "app"}]}}}, "image"),
    ],
)
def test_a_bad_pool_is_refused_at_apply_time(space, name, spec, complaint):
    applied = space.apply(manifest(kinds.POOL, name, {"template": shell(), **spec}), check=False)
    assert applied.returncode and complaint in applied.stderr


def test_row_15_the_longest_name_works_for_a_gang(space):
    space.pool(name := "a" * 52, members=2, idle=0)
    assert len(space.claim("mine", name)["status"]["endpoint"]["members"]) == 2


def test_a_template_that_no_schema_catches_gets_a_condition_and_disturbs_no_other_pool(space):
    space.pool("misspelt", shell(nodeSelecter={"disk": "ssd"}), wait=False)
    space.pool("mistyped", shell(initContainers="none"), wait=False)
    assert "nodeSelecter" in space.until_reason(kinds.POOL, "misspelt", "InvalidTemplate")["message"]
    assert "initContainers" in space.until_reason(kinds.POOL, "mistyped", "InvalidTemplate")["message"]
    space.pool(idle=1)
    space.claim("mine")


def test_kubectl_explains_the_fields(space):
    assert "fewest instances" in space.kubectl("explain", "servicepool.spec.minIdle").stdout
    assert "How to reach the instance" in space.kubectl("explain", "serviceinstance.status").stdout


@pytest.mark.parametrize(
    ("change", "reason", "quoted"),
    [
        ({"image": "absent:1", "imagePullPolicy": "Never"}, "ImagePullFailed", "absent:1"),
        (
            {"command": ["sh", "-c", "echo no config; exit 2"], "ports": [{"containerPort": 1}]},
            "ContainerCrashed",
            "no config",
        ),
    ],
)
def test_row_11_a_pool_that_cannot_start_backs_off_quotes_the_cause_and_recovers(
    space, change, reason, quoted
):
    broken = shell()
    broken["spec"]["containers"][0] |= change
    space.pool(template=broken, idle=2, wait=False)
    space.claim("mine", wait=False)
    assert quoted in space.until_reason(kinds.POOL, "pool", reason)["message"]
    assert quoted in space.until_reason(kinds.CLAIM, "mine", reason)["message"]
    first = set(space.instances())
    throughout(lambda: set(space.instances()) <= first, 3)
    space.patch(kinds.POOL, "pool", {"spec": {"template": shell()}})
    space.until_phase(kinds.CLAIM, "mine", "Bound", timeout=30)
    assert condition(space.until_pool(idle=2))["status"] == "True"


def test_row_12_a_quota_that_refuses_pods_is_quoted_until_it_is_raised(space):
    def quota(pods):
        spec = {"hard": {"pods": pods}}
        space.apply(
            {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "tight"}, "spec": spec}
        )
        eventually(lambda: f"/{pods}" in space.kubectl("get", "resourcequota", "tight").stdout)

    quota("1")
    space.pool(idle=0)
    space.claim("first")
    space.claim("second", wait=False)
    assert "exceeded quota: tight" in space.until_reason(kinds.CLAIM, "second", "PodRefused")["message"]
    assert "exceeded quota: tight" in space.until_reason(kinds.POOL, "pool", "PodRefused")["message"]
    quota("5")
    space.until_phase(kinds.CLAIM, "second", "Bound")


def test_row_12_pod_security_is_quoted_until_it_is_relaxed(spaces):
    level = "pod-security.kubernetes.io/enforce"
    space = spaces(**{level: "restricted"})
    space.pool(idle=1, wait=False)
    space.claim("mine", wait=False)
    assert "violates PodSecurity" in space.until_reason(kinds.POOL, "pool", "PodRefused")["message"]
    assert "violates PodSecurity" in space.until_reason(kinds.CLAIM, "mine", "PodRefused")["message"]
    space.patch(kinds.NAMESPACE, space.name, {"metadata": {"labels": {level: None}}})
    space.until_phase(kinds.CLAIM, "mine", "Bound")


def test_row_12_a_webhook_that_refuses_pods_is_quoted(space):
    hook = {
        "name": "gate.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"service": {"namespace": space.name, "name": "absent"}},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": space.name}},
        "rules": [
            {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}
        ],
    }
    kind = "ValidatingWebhookConfiguration"
    space.pool(idle=0)
    space.apply(
        {
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": kind,
            "metadata": {"name": space.name},
            "webhooks": [hook],
        }
    )
    try:
        eventually(
            lambda: space.kubectl("run", "probe", "--image=x", "--dry-run=server", check=False).returncode
        )
        space.claim("mine", wait=False)
        assert "gate.example.com" in space.until_reason(kinds.CLAIM, "mine", "PodRefused")["message"]
    finally:
        space.kubectl("delete", kind, space.name)
    space.until_phase(kinds.CLAIM, "mine", "Bound")


def test_row_13_a_template_rolls_and_rolls_back_without_emptying_the_pool(space, operator):
    space.pool(idle=3)
    held, original = space.claim("held")["status"], revisions(space)
    space.until_pool(idle=3, leased=1)

    for step, template in enumerate([shell("exec sleep 9998"), shell()]):
        space.patch(kinds.POOL, "pool", {"spec": {"template": template}})
        assert space.claim(f"load-{step}")["status"]["lease"]["warm"]

        def rolled(back=bool(step)):
            idle = space.instances("pool", "Idle").values()
            if not idle:
                pytest.fail("the pool ran empty")
            return len(idle) == 3 and all((i["spec"]["revision"] in original) == back for i in idle)

        eventually(rolled)

    space.until_pool(idle=3, warming=0)
    before = set(space.instances("pool", "Idle", "Leased"))
    space.patch(kinds.POOL, "pool", {"metadata": {"labels": {"team": "a"}, "annotations": {"note": "b"}}})
    operator.depose()
    throughout(lambda: set(space.instances("pool", "Pending", "Warming", "Idle", "Leased")) == before, 3)
    assert space.get(kinds.CLAIM, "held")["status"] == held


def test_a_revision_that_never_becomes_ready_leaves_the_old_one_serving(space):
    space.pool(idle=1)
    original, broken = revisions(space), shell()
    broken["spec"]["containers"][0] |= {"image": "absent:1", "imagePullPolicy": "Never"}
    space.patch(kinds.POOL, "pool", {"spec": {"template": broken}})
    assert "serves meanwhile" in space.until_reason(kinds.POOL, "pool", "ImagePullFailed")["message"]
    space.claim("first")
    space.claim("second")
    assert revisions(space, "Leased") == original


def test_a_revision_that_fits_on_no_node_leaves_the_old_one_serving(space):
    space.pool(idle=2)
    spares = set(space.instances("pool", "Idle"))
    space.patch(kinds.POOL, "pool", {"spec": {"template": shell(nodeSelector={"dsik": "ssd"})}})
    assert "nodeSelector" in space.until_reason(kinds.POOL, "pool", "NoCapacity")["message"]
    assert set(space.instances("pool", "Idle")) == spares
    assert space.claim("mine")["status"]["instance"] in spares
    space.until_pool(idle=2, leased=1)


def test_the_restart_annotation_replaces_idle_instances(space):
    space.pool(idle=2)
    before = set(space.instances())
    space.patch(kinds.POOL, "pool", {"metadata": {"annotations": {names.RESTART_ANNOTATION: "now"}}})
    eventually(lambda: len(idle := space.instances("pool", "Idle")) == 2 and before.isdisjoint(idle))


@pytest.mark.parametrize(
    "seconds", [4, pytest.param(600, marks=[pytest.mark.soak, pytest.mark.timeout(900)])]
)
def test_row_14_a_pod_behind_a_scheduling_gate_is_left_alone(space, seconds):
    space.pool(template=shell(schedulingGates=[{"name": "example.com/hold"}]), idle=0)
    space.claim("mine", wait=False)
    (pod,) = eventually(space.pods)
    time.sleep(seconds)
    space.patch(kinds.POD, pod["metadata"]["name"], {"spec": {"schedulingGates": None}})
    member = space.until_phase(kinds.CLAIM, "mine", "Bound")["status"]["endpoint"]["members"][0]
    assert member["name"] == pod["metadata"]["name"]


@pytest.mark.parametrize("cascade", ["background", "foreground"])
def test_row_16_leases_outlive_their_pool(space, cascade):
    space.pool("spare", idle=1)
    space.pool(idle=0, maxInstances=1)
    instance = space.claim("held")["status"]["instance"]
    space.claim("waiting", wait=False)
    space.until_reason(kinds.CLAIM, "waiting", "AtMaxInstances")

    space.kubectl("delete", "servicepool", "pool", "spare", f"--cascade={cascade}", "--timeout=60s")
    assert "was deleted" in condition(space.until_phase(kinds.CLAIM, "waiting", "Failed"))["message"]
    eventually(lambda: [pod["metadata"]["name"] for pod in space.pods()] == [f"{instance}-0"])
    throughout(
        lambda: phase(space.get(kinds.CLAIM, "held")) == "Bound" and space.get(kinds.SERVICE, "pool"), 2
    )

    space.delete(kinds.CLAIM, "held")
    leftovers = (
        kinds.POD,
        kinds.INSTANCE,
        kinds.SERVICE,
        kinds.NETWORK_POLICY,
        kinds.DISRUPTION_BUDGET,
        kinds.RECORD,
    )
    eventually(lambda: not any(map(space.list, leftovers)))


def test_row_17_a_namespace_goes_with_or_without_the_operator(spaces, operator):
    attended, unattended = spaces(), spaces()
    for space in (attended, unattended):
        space.pool(idle=1)
        space.claim("held")
    attended.kubectl("delete", "namespace", attended.name, "--timeout=90s")
    with operator.stopped():
        unattended.kubectl("delete", "namespace", unattended.name, "--timeout=90s")
    assert not attended.pods() and not unattended.pods()


def test_the_network_policy_follows_access(space):
    def admits_the_namespace():
        (rule,) = space.get(kinds.NETWORK_POLICY, "servicepool-pool")["spec"]["ingress"]
        return {"podSelector": {}} in rule["from"]

    space.pool(idle=0)
    assert admits_the_namespace()
    space.patch(kinds.POOL, "pool", {"spec": {"access": "Gateway"}})
    eventually(lambda: not admits_the_namespace())


def test_a_pool_sizes_itself_and_keeps_what_it_learned_across_a_change_of_leader(space, operator):
    space.pool(maxInstances=8, objective={"wait": "0s"})
    for index in range(12):
        space.claim(f"claim-{index}", duration="100ms", wait=False)
        time.sleep(0.3)
    space.until_pool(waiting=0, leased=0)
    (learned,) = space.get(kinds.POOL, "pool")["status"]["shapes"]
    assert learned["target"] > 1 and learned["reason"]

    operator.depose()
    space.patch(kinds.POOL, "pool", {"spec": {"maxInstances": 9}})
    pool = space.until(kinds.POOL, "pool", lambda pool: condition(pool)["observedGeneration"] == 2)
    (kept,) = pool["status"]["shapes"]
    assert kept["forecast"] > 0 and 0 <= kept["attainment"] < 100

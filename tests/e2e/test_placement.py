"""Every instance gets its nodes from the calendar, and the scheduler has the last word."""

import time
from contextlib import contextmanager

import pytest

from servicepool.api import kinds, names
from tests.e2e.support.kube import calculator, condition, eventually, moment, phase, shell, throughout


def nodes_of(claim):
    return sorted(member["node"] for member in claim["status"]["endpoint"]["members"])


@contextmanager
def tainted(space, node):
    space.kubectl("taint", "node", node, f"{space}=yes:NoSchedule")
    try:
        yield [{"key": space.name, "operator": "Exists"}]
    finally:
        space.kubectl("taint", "node", node, f"{space}-")


def test_taints_selectors_and_affinity_count(space, cluster):
    first, second, _ = cluster.workers
    hostname = "kubernetes.io/hostname"
    term = {"matchExpressions": [{"key": hostname, "operator": "In", "values": [first, second]}]}
    affinity = {
        "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
    }
    with tainted(space, first) as tolerations:
        space.pool("shy", shell(affinity=affinity), idle=0, members=2)
        space.pool("tolerant", shell(nodeSelector={hostname: first}, tolerations=tolerations), idle=0)
        space.pool("stuck", shell(nodeSelector={hostname: first}), idle=0)
        space.claim("stuck", "stuck", wait=False)
        assert nodes_of(space.claim("shy", "shy")) == [second, second]
        assert nodes_of(space.claim("tolerant", "tolerant")) == [first]
        assert f"1 tainted {space}" in space.until_reason(kinds.CLAIM, "stuck", "NoCapacity")["message"]
    assert nodes_of(space.until_phase(kinds.CLAIM, "stuck", "Bound")) == [first]
    for pod in space.pods():
        assert pod["metadata"]["annotations"][names.PINNED_ANNOTATION] == pod["spec"]["nodeName"]


def test_effective_requests_and_other_workloads_count(space, cluster, slots):
    slot = slots(2, 3, 3)
    space.create(kinds.POD, "other", shell(resources={slot: 1}, nodeName=cluster.workers[1])["spec"])
    sidecar = shell(resources={slot: 1})["spec"]["containers"][0] | {
        "name": "sidecar",
        "restartPolicy": "Always",
    }
    space.pool(template=shell(resources={slot: 2}, initContainers=[sidecar]), idle=0)
    assert nodes_of(space.claim("first")) == [cluster.workers[2]]
    space.claim("second", wait=False)
    assert f"short by 1 {slot}" in space.until_reason(kinds.CLAIM, "second", "NoCapacity")["message"]
    space.delete(kinds.POD, "other")
    assert nodes_of(space.until_phase(kinds.CLAIM, "second", "Bound")) == [cluster.workers[1]]


def test_a_template_may_have_secrets_and_ephemeral_volumes(space, cluster):
    volume = {
        "storageClassName": space.name,
        "accessModes": ["ReadWriteOnce"],
    }
    place = {
        "matchExpressions": [
            {"key": "kubernetes.io/hostname", "operator": "In", "values": [cluster.workers[2]]}
        ]
    }
    disk = volume | {
        "capacity": {"storage": "1Mi"},
        "hostPath": {"path": "/var/lib/kubelet/test-volume", "type": "DirectoryOrCreate"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [place]}},
    }
    space.apply(
        {
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": "word"},
            "stringData": {"word": "sesame"},
        },
        {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": space.name}, "spec": disk},
    )
    claim = {"spec": volume | {"resources": {"requests": {"storage": "1Mi"}}}}
    template = shell(
        volumes=[
            {"name": "secret", "secret": {"secretName": "word"}},
            {"name": "scratch", "ephemeral": {"volumeClaimTemplate": claim}},
        ]
    )
    mounts = [{"name": name, "mountPath": f"/{name}"} for name in ("secret", "scratch")]
    template["spec"]["containers"][0]["volumeMounts"] = mounts
    try:
        space.pool(template=template, idle=0)
        bound = space.claim("mine")
        assert nodes_of(bound) == [cluster.workers[2]]
        script = "cp /secret/word /scratch/ && cat /scratch/word && ! ls /var/run/secrets/kubernetes.io"
        assert (
            space.kubectl("exec", f"{bound['status']['instance']}-0", "--", "sh", "-c", script).stdout
            == "sesame"
        )
    finally:
        space.kubectl("delete", "persistentvolume", space.name, "--wait=false")


def test_a_gangs_members_know_each_other_and_share_a_key(space):
    script = (
        "for host in $(echo $SERVICEPOOL_MEMBERS | tr , ' '); do"
        " until nslookup -type=a $host.cluster.local >/dev/null; do sleep 0.3; done; done;"
        " touch /tmp/met; exec sleep 9999"
    )
    worker = shell(script)
    worker["spec"]["containers"][0]["readinessProbe"] = {
        "exec": {"command": ["ls", "/tmp/met"]},
        "periodSeconds": 1,
    }
    space.pool(
        template=worker, leaderTemplate=calculator(), members=3, placement={"membersPerNode": 1}, idle=0
    )
    claim = space.claim("mine")
    instance = claim["status"]["instance"]
    assert len(set(nodes_of(claim))) == 3 and space.call(instance, "/getValue") == {"value": 0}
    said = [
        space.kubectl(
            "exec", f"{instance}-{rank}", "--", "sh", "-c", "echo $SERVICEPOOL_RANK $SERVICEPOOL_KEY"
        ).stdout.split()
        for rank in range(3)
    ]
    assert said == [[str(rank), said[0][1]] for rank in range(3)]


def test_an_instance_works_alone(space):
    space.create(kinds.INSTANCE, "alone", {"template": calculator(), "members": 2})
    endpoint = space.until_phase(kinds.INSTANCE, "alone", "Idle")["status"]["endpoint"]
    assert endpoint["address"] == f"http://alone-0.alone.{space}.svc:8080" and len(endpoint["members"]) == 2
    assert space.call("alone", "/add", {"value": 1}) == {"value": 1}
    edit = space.kubectl("patch", "si/alone", "--type=merge", '-p={"spec":{"members":3}}', check=False)
    assert edit.returncode and "an instance cannot be changed" in edit.stderr
    space.delete(kinds.INSTANCE, "alone")
    eventually(lambda: not space.pods())


def test_row_21_of_two_gangs_that_do_not_fit_together_one_starts_whole(space, slots):
    space.pool(template=shell(resources={slots(2, 2): 1}), members=3, idle=0)
    space.claim("first", duration="10m", wait=False)
    space.claim("second", duration="10m", wait=False)
    first = space.until_phase(kinds.CLAIM, "first", "Bound")["status"]
    second = space.until(kinds.CLAIM, "second", lambda claim: "estimatedStart" in claim.get("status", {}))
    assert phase(second) == "Pending" and len(space.pods()) == len(space.pods(first["instance"])) == 3
    assert moment(second["status"]["estimatedStart"]) == pytest.approx(
        moment(first["lease"]["expiresAt"]), abs=200
    )
    space.delete(kinds.CLAIM, "first")
    assert len(nodes_of(space.until_phase(kinds.CLAIM, "second", "Bound"))) == 3


def test_row_22_a_gang_is_planned_again_when_another_workload_takes_its_node(space, slots):
    slot = slots(1, 1, 1)
    space.pool(
        template=shell(resources={slot: 1}, schedulingGates=[{"name": "example.com/hold"}]), members=2, idle=0
    )
    space.claim("mine", wait=False)
    planned = eventually(lambda: len(pods := space.pods()) == 2 and pods)
    taken = planned[1]["metadata"]["annotations"][names.PINNED_ANNOTATION]
    space.create(kinds.POD, "other", shell(resources={slot: 1}, nodeName=taken)["spec"])

    def bound_once_ungated():
        for pod in space.pods():
            if pod["spec"].get("schedulingGates"):
                space.patch(kinds.POD, pod["metadata"]["name"], {"spec": {"schedulingGates": None}})
        return phase(claim := space.get(kinds.CLAIM, "mine")) == "Bound" and claim

    assert taken not in nodes_of(eventually(bound_once_ungated))
    assert len(space.pods()) == 2


def test_row_23_a_gang_starts_as_promised_while_small_requests_stream_past(space, slots):
    template = shell(resources={slots(2, 2): 1})
    space.pool("small", template, idle=0)
    space.pool("large", template, members=4, idle=0)
    space.claim("warm-up", "large", duration="1s")
    space.claim("blocker", "small", duration="20s")
    space.claim("gang", "large", duration="1m", wait=False)
    promised = space.until(kinds.CLAIM, "gang", lambda c: "promisedStart" in c.get("status", {}))["status"][
        "promisedStart"
    ]

    count = 0
    while phase(gang := space.get(kinds.CLAIM, "gang")) != "Bound":
        assert gang["status"]["promisedStart"] == promised and time.time() < moment(promised) + 5
        space.claim(f"small-{(count := count + 1)}", "small", duration="2s", wait=False)
        time.sleep(1)

    granted = moment(gang["status"]["lease"]["grantedAt"])
    assert granted <= moment(promised)
    small = [c["status"] for c in space.list(kinds.CLAIM) if c["metadata"]["name"].startswith("small-")]
    assert any("lease" in status and moment(status["lease"]["grantedAt"]) < granted for status in small)


def test_row_24_a_request_that_fits_nowhere_shows_placeholders_and_starts_when_a_node_has_room(space, slots):
    slot = slots()
    space.pool(template=shell(resources={slot: 2}), members=2, idle=0)
    space.claim("mine", wait=False)
    assert f"short by 2 {slot}" in space.until_reason(kinds.CLAIM, "mine", "NoCapacity")["message"]
    for pod in eventually(lambda: len(pods := space.placeholders()) == 2 and pods):
        assert pod["spec"]["containers"][0]["resources"]["requests"][slot] == "2"
        space.until_reason(kinds.POD, pod["metadata"]["name"], "Unschedulable", "PodScheduled")
    throughout(lambda: not space.pods(), 1)

    slots(4)
    space.until_phase(kinds.CLAIM, "mine", "Bound")
    eventually(lambda: not space.placeholders())


def test_row_24_a_request_that_a_limit_forbids_is_refused(space):
    space.pool(idle=0)
    space.claim("mine", duration="25h", wait=False)
    assert "maxDuration" in condition(space.until_phase(kinds.CLAIM, "mine", "Failed"))["message"]


def test_row_20_a_drain_moves_idle_instances_at_once_and_ends_with_the_last_lease(space, cluster, slots):
    node, slot = cluster.workers[0], slots(2)
    space.pool(template=shell(resources={slot: 1}), idle=1)
    held = space.claim("mine")["status"]["instance"]
    space.until_pool(idle=1, leased=1)
    slots(2, 2)
    drain = ("drain", node, f"--pod-selector={names.POOL_LABEL}=pool")
    try:
        assert "disruption budget" in space.kubectl(*drain, "--timeout=3s", check=False).stderr
        eventually(
            lambda: [nodes_of(i) for i in space.instances("pool", "Idle").values()] == [[cluster.workers[1]]]
        )
        space.patch(kinds.CLAIM, "mine", {"spec": {"duration": "5h"}})
        assert "drained" in space.until_reason(kinds.CLAIM, "mine", "Refused", "Renewed")["message"]
        assert space.pods(held)
        space.delete(kinds.CLAIM, "mine")
        space.kubectl(*drain, "--timeout=60s")
    finally:
        space.kubectl("uncordon", node)


def test_a_node_autoscalers_taint_counts_as_a_drain(space, cluster, slots):
    template = shell(resources={slots(1): 1}, tolerations=[{"operator": "Exists"}])
    space.pool(template=template, idle=1)
    space.until_pool(idle=1)
    space.kubectl("taint", "node", cluster.workers[0], "karpenter.sh/disrupted:NoSchedule")
    try:
        space.until_pool(idle=0)
    finally:
        space.kubectl("taint", "node", cluster.workers[0], "karpenter.sh/disrupted-")

"""Whatever happens, in whatever order, with late writes and a lagging watch, the broker's promises hold."""

import os
from collections import Counter
from dataclasses import replace

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from servicepool.api import kinds
from servicepool.api.http import Problem
from servicepool.api.placement import ZONE_LABEL
from servicepool.core import events
from servicepool.core.effects import Held
from tests.core.leasing.stage import NAMESPACE, RESET, Stage

LABELS = [{ZONE_LABEL: "west"}, {ZONE_LABEL: "east"}, {}]
PLACEMENTS = {"required": {"require": 'nodes.exists(n, n.name != "node0")'}, "nowhere": {"filter": "false"}}
names = st.sampled_from("abc")
pools = st.sampled_from(["pool", "other"])
durations = st.sampled_from([None, 20, 300])
indexes = st.integers(0, 50)
planners = st.none() | st.fixed_dictionaries(
    {
        "planner": st.sampled_from(["EarliestFinish", "RoundRobin", "Capped"]),
        "maxLeases": st.dictionaries(st.sampled_from(["east", "west"]), st.integers(0, 2)),
    }
)
avoids = st.sampled_from([None, None, None, ["node0"], ["east"]])


def pick(items, index):
    items = list(items)
    return items[index % len(items)] if items else None


class Broker(RuleBasedStateMachine):
    @initialize(
        slots=st.lists(st.integers(1, 3), min_size=1, max_size=3), reuse=st.booleans(), sites=planners
    )
    def begin(self, slots, reuse, sites):
        self.stage, self.callers, self.kept = Stage(*slots), {}, {}
        for index, count in enumerate(slots):
            self.stage.set_node(f"node{index}", count, labels=LABELS[index])
        self.apply_pool("pool", "good", 2, 4, 1, reuse, None, sites=sites)
        self.apply_pool("other", "good", 0, 2, 2, False, "/lease")
        self.stage.run(10)

    @rule(
        name=pools,
        image=st.sampled_from(["good", "better", "broken", "stuck"]),
        idle=st.integers(0, 2),
        most=st.integers(2, 5),
        members=st.integers(1, 2),
        reuse=st.booleans(),
        hook=st.sampled_from([None, "/lease", "/fail"]),
        placed=st.sampled_from([None, None, "ranked", "required", "nowhere", "sized"]),
        sites=planners,
    )
    def apply_pool(self, name, image, idle, most, members, reuse, hook, placed=None, sites=None):
        classes = [
            {
                "name": "gold" if name == "pool" else "bronze",
                "responseTime": 10 if placed == "sized" else None,
            }
        ]
        hooks = RESET | ({"onLease": {"path": hook}} if hook else {})
        recycle = {"policy": "Reuse" if reuse else "Replace"}
        self.stage.pool(
            name,
            image,
            idle=idle,
            maxInstances=most,
            members=f"{members}-3" if placed else members,
            placement=PLACEMENTS.get(placed),
            performance={"profile": {"compute": {"occupancy": 1}}} if placed == "sized" else None,
            hooks=hooks,
            recycle=recycle,
            classes=classes,
            sites=sites,
            consumes={"licence": 1} if image == "better" else None,
        )

    @rule(
        pool=pools,
        key=st.none() | names,
        duration=durations,
        reservation=st.sampled_from([None, None, "a"]),
        work=st.sampled_from([None, 15, 25]),
        avoid=avoids,
    )
    def acquire(self, pool, key, duration, reservation, work, avoid):
        ticket = self.stage.acquire(
            pool, key=key, duration=duration, reservation=reservation, work=work, avoid=avoid
        )
        self.callers[ticket] = f"key-holder-{key}" if key else f"once{ticket}"

    @rule(
        name=st.sampled_from(["gold", "bronze"]),
        priority=st.integers(0, 2),
        terms=st.fixed_dictionaries(
            {},
            optional={
                "preemptible": st.just(True),
                "share": st.sampled_from([{"guaranteed": "50%"}, {"limit": "60%"}]),
                "quota": st.sampled_from([{"leasesPerNamespace": 2}, {"leasesPerHolder": 1}]),
                "maxMembers": st.integers(1, 3),
            },
        ),
    )
    def tune_class(self, name, priority, terms):
        self.stage.qos(name, priority, **terms)

    @rule(count=st.integers(0, 3))
    def count_licences(self, count):
        self.stage.count("licence", count)

    @rule(index=indexes)
    def hang_up(self, index):
        if ticket := pick((t for t in self.callers if t not in self.stage.answers), index):
            self.stage.tell(events.CallerGone(ticket, (NAMESPACE, self.callers.pop(ticket))))

    @rule(index=indexes)
    def release(self, index):
        if lease_id := pick(sorted(self.stage.granted), index):
            self.stage.release(lease_id)

    @rule(index=indexes, duration=durations)
    def renew(self, index, duration):
        if lease_id := pick(self.stage.leases(), index):
            self.stage.renew(lease_id, duration)

    @rule(name=names, pool=pools, duration=durations, auto=st.booleans(), reserved=st.booleans())
    def claim(self, name, pool, duration, auto, reserved):
        fixed = {"pool": pool, "reservation": "a" if reserved else None}
        exists = (kinds.CLAIM, (NAMESPACE, name)) in self.stage.standing
        self.stage.claim(name, duration=duration, autoRenew=auto, **({} if exists else fixed))

    @rule(
        name=st.sampled_from("ab"),
        count=st.integers(1, 3),
        ahead=st.sampled_from([None, 0, 100]),
        hope=st.booleans(),
    )
    def reserve(self, name, count, ahead, hope):
        start = None if ahead is None else self.stage.now + ahead
        self.stage.reserve(name, count=count, start=start, duration=200, provisional=hope)

    @rule(kind=st.sampled_from([kinds.CLAIM, kinds.CLAIM, kinds.RESERVATION]), name=names)
    def delete(self, kind, name):
        self.stage.delete(kind, name)

    @rule(name=pools)
    def delete_pool(self, name):
        self.stage.delete(kinds.POOL, name)

    @rule(index=indexes, mishap=st.sampled_from(["restart", "evict", "unready", "delete", "intrude"]))
    def disturb(self, index, mishap):
        stage = self.stage
        pod, node = pick(stage.pods.values(), index), pick(stage.nodes.values(), index)
        if mishap == "intrude" and node and stage.used()[node.name] < node.allocatable["slots"]:
            stage.intrude(node.name, priority=(-1, 0, 2000)[index % 3])
        elif mishap == "delete" and stage.instances:
            stage.remove_instance(pick(stage.instances, index))
        elif mishap == "evict" and pod:
            stage.remove_pod(pod.uid)
        elif pod and pod.owner:
            stage.put_pod(
                replace(pod, ready=False) if mishap == "unready" else replace(pod, restarts=pod.restarts + 1)
            )

    @rule(index=st.integers(0, 2), state=st.sampled_from(["fine", "cordoned", "unready", "gone"]))
    def change_node(self, index, state):
        if state != "gone":
            self.stage.set_node(
                f"node{index}",
                3,
                labels=LABELS[index],
                ready=state != "unready",
                cordoned=state == "cordoned",
            )
        elif f"node{index}" in self.stage.nodes:
            self.stage.remove_node(f"node{index}")

    @rule(order=st.lists(indexes, min_size=1, max_size=8))
    def land_some_effects(self, order):
        for index in order:
            if self.stage.pending:
                self.stage.carry_out(index % len(self.stage.pending))

    @rule(count=st.integers(1, 10))
    def deliver_some_of_the_watch(self, count):
        self.stage.catch_up(count)

    @rule(seconds=st.sampled_from([0.05, 1, 6, 40]))
    def let_time_pass_with_work_in_flight(self, seconds):
        self.stage.jump(self.stage.now + seconds)
        self.stage.tell(events.Tick())

    @rule(seconds=st.sampled_from([0, 1, 8, 70, 665]))
    def run(self, seconds):
        self.stage.run(seconds)

    @rule()
    def fail_over(self):
        self.stage.fail_over()
        self.callers = {
            ticket: identity for ticket, identity in self.callers.items() if ticket in self.stage.answers
        }

    @invariant()
    def a_lease_that_was_handed_out_is_never_taken_back(self):
        told = {
            answer.lease.id
            for t, answer in self.stage.answers.items()
            if t in self.callers and isinstance(answer, Held)
        }
        for stored in self.stage.instances.values():
            assert not [end for end in stored.status.ended if end.id in told and end.reason == "Abandoned"]

    def teardown(self):
        """Left alone, everyone is answered, no retry keeps a second instance, and nothing is left over."""
        if not hasattr(self, "stage"):
            return
        stage = self.stage
        stage.run(10)
        assert all(
            count == 1 for count in Counter(lease.request for lease in stage.leases().values()).values()
        )
        for kind, key in list(stage.standing):
            stage.delete(kind, key[1], key[0])
        stage.run(4000)
        stage.collect_garbage()
        assert all(isinstance(stage.answers.get(ticket), Held | Problem) for ticket in self.callers)
        assert not stage.instances and not any(pod.owner for pod in stage.pods.values())
        world = stage.broker._world
        assert not (
            world.classes or world.over_quota or world.understocked or world.starting or world.on_node
        )
        assert not (
            world.instances or world.pools or world.waiters or world.leases or world.accounts or world.backlog
        )


TestBroker = Broker.TestCase
TestBroker.settings = settings(
    max_examples=int(os.environ.get("BROKER_EXAMPLES", 150)),
    stateful_step_count=60,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)

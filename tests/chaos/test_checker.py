"""The checker on small histories: each promise broken once, and what only looks like it."""

from collections import Counter
from random import Random

import pytest

from chaos.checker import DOUBLE_LEASE, HANDED_ON, LEFT_OVER, LOST_LEASE, REVIVED, check
from chaos.faults import SHARES, plan
from chaos.history import Call, Ending, History, Lease


class Story:
    """Each call takes a tenth of a second."""

    def __init__(self):
        self.history, self.leases = History(reused_pools=["reused"]), {}

    def acquire(self, who, at, pool="reused", address="10.0.0.1", until=1000, heartbeat=None):
        self.leases[who] = pool, Lease(who, "instance", address, at, until, heartbeat)
        self.call(who, "acquire", at)

    def call(self, who, verb, at, outcome="ok", *, until=None, **more):
        pool, lease = self.leases[who]
        if until:
            lease = Lease(who, lease.instance, lease.address, lease.granted_at, until)
        told = lease if outcome == "ok" and verb not in ("release", "use") else None
        self.history.add(Call(who, "HTTP", pool, verb, at, at + 0.1, outcome, told, **more))

    def verdict(self):
        return [violation.kind for violation in check(self.history)]


@pytest.fixture
def story():
    return Story()


@pytest.mark.parametrize(("released_at", "verdict"), [(4, []), (6, [DOUBLE_LEASE])])
def test_an_instance_has_one_holder_at_a_time(story, released_at, verdict):
    story.acquire("ann", 1)
    story.call("ann", "release", released_at, "unanswered")
    story.acquire("bob", 5)
    assert story.verdict() == verdict


@pytest.mark.parametrize(("renewal", "verdict"), [("unanswered", []), ("ok", [DOUBLE_LEASE])])
def test_only_an_answered_renewal_extends_a_holders_right(story, renewal, verdict):
    story.acquire("ann", 1, until=4)
    story.call("ann", "renew", 2, renewal, until=10)
    story.acquire("bob", 5)
    assert story.verdict() == verdict


@pytest.mark.parametrize(("address", "verdict"), [("10.0.0.1", [HANDED_ON]), ("10.0.0.2", [])])
def test_a_pool_that_replaces_never_leases_an_instance_twice(story, address, verdict):
    story.acquire("ann", 1, "replaced")
    story.call("ann", "release", 2)
    story.acquire("bob", 5, "replaced", address)
    assert story.verdict() == verdict


@pytest.mark.parametrize(("found", "verdict"), [(0, []), (1, [HANDED_ON])])
def test_a_holder_finds_nothing_of_the_last(story, found, verdict):
    story.acquire("ann", 1)
    story.call("ann", "use", 2, found=found)
    assert story.verdict() == verdict


@pytest.mark.parametrize("reason", ["Expired", "Released", "MemberFailed", "HeartbeatMissed", "Unknown"])
def test_a_lease_that_ends_for_no_cause_is_lost_whatever_the_operator_says(story, reason):
    story.acquire("ann", 1)
    story.call("ann", "get", 20, "over", detail=reason)
    assert story.verdict() == [LOST_LEASE]


def test_a_loss_that_the_holder_never_noticed_counts(story):
    story.acquire("ann", 1)
    story.history.endings["ann"] = Ending("Abandoned", 3)
    story.call("ann", "release", 4)
    assert story.verdict() == [LOST_LEASE]


@pytest.mark.parametrize(("deleted_at", "verdict"), [(2, []), (9, [LOST_LEASE])])
def test_a_deleted_pod_excuses_only_a_later_end(story, deleted_at, verdict):
    story.acquire("ann", 1)
    story.history.killed["instance"] = deleted_at
    story.call("ann", "get", 5, "over", detail="MemberFailed")
    assert story.verdict() == verdict


@pytest.mark.parametrize(
    ("beats", "outcome", "reason", "verdict"),
    [
        ((2, 4, 6), "ok", "HeartbeatMissed", [LOST_LEASE]),
        ((2, 6), "ok", "HeartbeatMissed", []),
        ((2, 4, 6), "unanswered", "HeartbeatMissed", []),
        ((), "ok", "Abandoned", [LOST_LEASE]),
    ],
)
def test_silence_excuses_an_end_only_if_there_was_some(story, beats, outcome, reason, verdict):
    story.acquire("ann", 1, heartbeat=1)
    for at in beats:
        story.call("ann", "heartbeat", at, outcome)
    story.history.endings["ann"] = Ending(reason, 7)
    assert story.verdict() == verdict


@pytest.mark.parametrize(("outcome", "verdict"), [("over", []), ("ok", [REVIVED])])
def test_a_released_lease_stays_over(story, outcome, verdict):
    story.acquire("ann", 1)
    story.call("ann", "release", 2)
    story.call("ann", "heartbeat", 3, outcome)
    assert story.verdict() == verdict


def test_leftovers_count():
    assert [violation.kind for violation in check(History(leftovers=["Pod a-0"]))] == [LEFT_OVER]


def test_a_seed_decides_the_faults_and_even_a_short_run_has_each_kind():
    assert plan(200, Random(1)) == plan(200, Random(1)) != plan(200, Random(2))
    assert Counter(plan(200, Random(1))) == SHARES
    assert sorted(plan(len(SHARES), Random(1))) == sorted(SHARES)

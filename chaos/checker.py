"""Holds a history to the promises.

A holder has a right to its instance from the answer to its acquire until the first of: it begins to release,
the last expiry that it was told, a pod's deletion by the run, or three heartbeats' silence.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations
from math import inf
from typing import NamedTuple

from chaos.history import Call, Ending, History, Lease
from servicepool.api.names import MISSED_HEARTBEATS

DOUBLE_LEASE, LOST_LEASE, HANDED_ON = "double lease", "lost lease", "used instance handed on"
LEFT_OVER, REVIVED, CRASH = "object left over", "released lease still alive", "operator crash"
KINDS = (DOUBLE_LEASE, LOST_LEASE, HANDED_ON, LEFT_OVER, REVIVED, CRASH)
_ROUNDING = 0.002  # times on the wire are whole milliseconds


class Violation(NamedTuple):
    kind: str
    evidence: str


class Tenancy:
    """One granted request."""

    def __init__(self, lease: Lease, calls: list[Call], history: History) -> None:
        self.lease, self.calls, self.pool = lease, calls, calls[0].pool
        self.endings = [Ending(call.detail, call.end) for call in calls if call.outcome == "over"]
        if stored := history.endings.get(lease.id):
            self.endings.insert(0, stored)
        # Silence is an excuse only if the operator gave it as the reason, or has forgotten the reason.
        for_silence = self.endings and self.endings[0].reason in ("HeartbeatMissed", "Unknown")
        self.start = calls[0].end
        self.end = -_ROUNDING + min(
            min((call.start for call in calls if call.verb == "release"), default=inf),
            max(call.lease.expires_at for call in calls if call.lease),
            history.killed.get(lease.instance, inf),
            self._lapse() if for_silence else inf,
        )

    def _lapse(self) -> float:
        """The soonest that the operator may have missed three heartbeats. Only answered ones count."""
        if not self.lease.heartbeat:
            return inf
        grace = MISSED_HEARTBEATS * self.lease.heartbeat
        deadline = self.lease.granted_at + grace
        for call in self.calls:
            if call.verb in ("heartbeat", "renew") and call.outcome == "ok" and call.end < deadline:
                deadline = call.start + grace
        return deadline


def tenancies(history: History) -> list[Tenancy]:
    requests: dict[str, list[Call]] = defaultdict(list)
    for call in history.calls:
        requests[call.request].append(call)
    return [Tenancy(calls[0].lease, calls, history) for calls in requests.values() if calls[0].lease]


def check(history: History) -> list[Violation]:
    found, by_instance = list[Violation](), defaultdict(list)
    for tenancy in tenancies(history):
        found += _of_one(tenancy)
        by_instance[tenancy.lease.instance, tenancy.lease.address].append(tenancy)
    for holders in by_instance.values():
        found += _of_an_instance(holders, reused=holders[0].pool in history.reused_pools)
    found += [Violation(LEFT_OVER, name) for name in history.leftovers]
    return found + [Violation(CRASH, log) for log in history.crashes]


def _of_one(tenancy: Tenancy) -> Iterator[Violation]:
    name = f"{tenancy.lease.id} ({tenancy.calls[0].interface})"
    if early := next((ending for ending in tenancy.endings if ending.at < tenancy.end), None):
        yield Violation(LOST_LEASE, f"{name} was over at {early.at:.3f} for no good cause: {early.reason}")
    released = False
    for call in tenancy.calls:
        if call.found:
            yield Violation(HANDED_ON, f"{name} found {call.found:g} in its calculator")
        if released and call.lease:
            yield Violation(REVIVED, f"{name} took a {call.verb} after its release")
        released |= call.verb == "release" and call.outcome == "ok"


def _of_an_instance(holders: list[Tenancy], *, reused: bool) -> Iterator[Violation]:
    for first, second in combinations(holders, 2):
        both = f"{first.lease.id} and {second.lease.id}"
        if (since := max(first.start, second.start)) < min(first.end, second.end):
            yield Violation(DOUBLE_LEASE, f"{both} were both held at {since:.3f}")
        elif not reused:
            yield Violation(HANDED_ON, f"{both} had one instance, in a pool that replaces them")

"""What each class and each load got out of a run."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from servicepool.simulate.classes.play import Play, Request


@dataclass
class Figures:
    requests: int
    served: int
    waiting: int
    """At the end of the run."""
    refused: dict[str, int]
    """By reason, timeouts among them."""
    preempted: int
    expired: int
    """Leases that ran out before their holders had finished."""
    median_wait_s: float | None
    p99_wait_s: float | None
    max_wait_s: float | None
    """Waits are of the requests that were served."""
    attainment: float | None
    """The part served within the objective's wait, of all whose wait is over or longer than that."""
    instance_seconds: float
    share: float
    """The mean part of the cluster under lease, in the resource of which it is most."""


@dataclass
class Report:
    utilisation: float
    classes: dict[str, Figures]
    loads: list[Figures]

    @classmethod
    def of(cls, play: Play) -> "Report":
        requests, names = list(play.requests.values()), dict.fromkeys(s.qos_class for s in play.streams)
        return cls(
            _figures(play, requests).share,
            {name: _figures(play, [r for r in requests if r.stream.qos_class == name]) for name in names},
            [_figures(play, [r for r in requests if r.stream is stream]) for stream in play.streams],
        )


def _figures(play: Play, requests: Sequence[Request]) -> Figures:
    since = play.began + play.scenario.skip
    scored = [request for request in requests if request.arrived >= since]
    waits = {r: r.granted - r.arrived for r in scored if r.granted is not None}
    unserved = [request for request in scored if request not in waits]
    in_time = sum(wait <= request.stream.objective.wait for request, wait in waits.items())
    decided = len(waits) + sum(
        bool(r.outcome) or play.now - r.arrived > r.stream.objective.wait for r in unserved
    )
    endings = Counter(request.outcome for request in requests if (request.ended or 0) >= since)
    held = {r: max((r.ended or play.now) - max(r.granted, since), 0) for r in requests if r.granted}

    def wait_at(percentile: float) -> float | None:
        return round(float(np.percentile(list(waits.values()), percentile)), 3) if waits else None

    return Figures(
        requests=len(scored),
        served=len(waits),
        waiting=sum(not request.outcome for request in unserved),
        refused=dict(Counter(request.outcome for request in unserved if request.outcome)),
        preempted=endings["Preempted"],
        expired=endings["Expired"],
        median_wait_s=wait_at(50),
        p99_wait_s=wait_at(99),
        max_wait_s=wait_at(100),
        attainment=in_time / decided if decided else None,
        instance_seconds=round(sum(held.values()), 3),
        share=_share(play, held, play.now - since),
    )


def _share(play: Play, held: dict[Request, float], seconds: float) -> float:
    capacity = sum((Counter(node.allocatable) for node in play.scenario.fleet()), Counter[str]())
    parts = (
        sum(time * request.stream.size[name] for request, time in held.items()) / (amount * seconds)
        for name, amount in capacity.items()
    )
    return max(parts, default=0)

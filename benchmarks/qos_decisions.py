"""What a decision costs the broker with 10,000 waiters, against 1,000.

A decision is all that follows from one release on a full cluster: choosing a waiter, starting and granting
its instance, and taking in a new request in its place. Time is the processor's, in the broker alone.
"""

import statistics
import time
from itertools import count
from typing import cast

import click

from servicepool.core import events
from servicepool.core.broker import Broker
from servicepool.core.effects import Effect
from servicepool.simulate.classes.manifests import Manifests
from servicepool.simulate.classes.play import Play
from servicepool.simulate.classes.scenario import Scenario

SEATS, HOLD, WARMUP = 40, 38, 2
"""So that one lease ends each second."""


class Timed:
    def __init__(self, broker: Broker) -> None:
        self.broker, self.seconds = broker, 0.0

    def handle(self, event: events.Event, now: float) -> list[Effect]:
        began = time.process_time()
        effects = self.broker.handle(event, now)
        self.seconds += time.process_time() - began
        return effects

    def __getattr__(self, name: str) -> object:
        return getattr(self.broker, name)


class Queue:
    """A full cluster, where as many requests come as are served."""

    def __init__(self, waiters: int, door: str, per_tenant: int | None) -> None:
        container = {"name": "app", "image": "app", "resources": {"requests": {"cpu": 1}}}
        template = {"spec": {"terminationGracePeriodSeconds": 0, "containers": [container]}}
        classes = [{"name": "bronze", "maxIdle": 0}, {"name": "gold", "minIdle": 2, "maxIdle": 2}]
        manifests = Manifests()
        for kind, name, spec in (
            ("QoSClass", "gold", {"priority": 100}),
            ("QoSClass", "bronze", {"priority": 0}),
            ("ServicePool", "pool", {"template": template, "classes": classes}),
        ):
            manifests.add({"kind": kind, "metadata": {"name": name}, "spec": spec})
        load = {"pool": "pool", "door": door, "timeout": "1d", "rate": "1/d", "hold": 1, "start": "1w"}
        nodes = {"count": 6, "allocatable": {"cpu": (SEATS + 2) // 6}}
        self.play = Play(manifests, Scenario(nodes=nodes, loads=[load], warmup=WARMUP, shutdown=0))
        self.timed = Timed(self.play.broker)
        self.play.broker = cast(Broker, self.timed)
        self.tenants, self.asked = waiters // per_tenant if per_tenant else 1, count()
        for _ in range(SEATS):
            self.ask()
            self.play.run(1)
        for _ in range(waiters):
            self.ask()
        self.cost(SEATS)

    def ask(self) -> None:
        self.play.ask(self.play.streams[0], HOLD, f"user{next(self.asked) % self.tenants}")

    def granted(self) -> int:
        return sum(request.granted is not None for request in self.play.requests.values())

    def cost(self, seconds: int) -> float:
        before, self.timed.seconds = self.granted(), 0.0
        for _ in range(seconds):
            self.ask()
            self.play.run(1)
        return self.timed.seconds / (self.granted() - before)


@click.command(help=__doc__)
@click.option("--rounds", type=click.IntRange(1), default=7, show_default=True, help="Of 40 decisions each.")
def main(rounds: int) -> None:
    for door in ("http", "claim"):
        for tenants, per_tenant in (("one tenant", None), ("a tenant for every two", 2)):
            queues = Queue(1000, door, per_tenant), Queue(10_000, door, per_tenant)
            costs = [[queue.cost(SEATS) for queue in queues] for _ in range(rounds)]
            few, many = (1000 * statistics.mean(column) for column in zip(*costs, strict=True))
            click.echo(f"{door:<6} {tenants:<23} {few:6.2f} ms  {many:6.2f} ms  {many / few:.2f}x")


if __name__ == "__main__":
    main()

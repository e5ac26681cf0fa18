"""Counts what the broker holds, for monitoring. Nothing is decided here."""

from collections.abc import Iterator, Mapping
from itertools import accumulate, chain
from typing import NamedTuple

from servicepool.api.base import Condition
from servicepool.api.pool import ShapeStatus
from servicepool.api.qos import Objective, Share
from servicepool.core.facts import Key
from servicepool.core.leasing.pools import pool_status, pools
from servicepool.core.leasing.qos import classes, quotas
from servicepool.core.leasing.state.entities import Class, Pool, Shape
from servicepool.core.leasing.state.meter import Outcome
from servicepool.core.leasing.state.world import World


class ShapeCount(NamedTuple):
    pool: Key
    status: ShapeStatus
    objective: Objective
    oldest_wait: float
    reservations_at_risk: int
    seconds: Mapping[str, float]
    outcomes: Mapping[Outcome, int]
    grants_within: tuple[int, ...]
    """Each of the meter's bounds, and then any time."""
    waited: float


class PoolCondition(NamedTuple):
    pool: Key
    condition: Condition


class QuotaCount(NamedTuple):
    namespace: str
    qos_class: str
    used: int
    limit: int


class ClassCount(NamedTuple):
    name: str
    use: float | None
    share: Share
    over_quota: int


class ResourceCount(NamedTuple):
    name: str
    used: int
    limit: int


Count = ShapeCount | PoolCondition | QuotaCount | ClassCount | ResourceCount


def take(world: World) -> Iterator[Count]:
    """It may be read across events."""
    for pool in list(world.pools.values()):
        if pools.is_needed(pool):  # a deleted pool's leases still take instance-seconds
            yield from _of_pool(world, pool)
    for tier in list(world.classes.values()):
        if tier.declared:
            yield from _of_class(world, tier)
    yield from [
        ResourceCount(name, classes.count_view(world, name).used, limit)
        for name, limit in world.counts.items()
    ]


def _of_pool(world: World, pool: Pool) -> list[Count]:
    status = pool_status.view(world, pool)
    shapes = zip(pool.shapes.values(), status.shapes, strict=True)
    return [
        *(_of_shape(world, pool.key, shape, shape_status) for shape, shape_status in shapes),
        *(PoolCondition(pool.key, condition) for condition in status.conditions if pool.uid),
    ]


def _of_shape(world: World, pool: Key, shape: Shape, status: ShapeStatus) -> ShapeCount:
    meter = shape.meter
    meter.advance(world.now, shape.instances)
    first = min((waiter.arrived for waiter in chain(shape.queued, shape.seated)), default=world.now)
    return ShapeCount(
        pool,
        status,
        shape.goal,
        oldest_wait=max(world.now - first, 0),
        reservations_at_risk=sum(bool(reservation.at_risk) for reservation in shape.reservations),
        seconds=dict(meter.seconds),
        outcomes=dict(meter.outcomes),
        grants_within=tuple(accumulate(meter.waits)),
        waited=meter.waited,
    )


def _of_class(world: World, tier: Class) -> list[Count]:
    over_quota = sum(len(line) for account, line in world.over_quota.items() if account[0] == tier.name)
    counts: list[Count] = [ClassCount(tier.name, classes.view(world, tier).use, tier.spec.share, over_quota)]
    if (limit := tier.spec.quota.leases_per_namespace) is not None:
        present = (shape for shape in tier.shapes if shape.sizer or shape.instances["leased"])
        accounts = {shape.namespace: quotas.namespace_account(shape) for shape in present}
        counts += (
            QuotaCount(namespace, tier.name, world.accounts.asking(account), limit)
            for namespace, account in accounts.items()
        )
    return counts

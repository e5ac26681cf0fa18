"""Calls to an instance's own pods."""

from typing import Literal

from servicepool.api.base import Json
from servicepool.api.pool import Hook
from servicepool.core.effects import CallHook
from servicepool.core.leasing.state.entities import Instance
from servicepool.core.leasing.state.world import World

_TIMEOUTS = {"onLease": 10.0, "reset": 30.0}


def call(world: World, instance: Instance, name: Literal["onLease", "reset"], hook: Hook, body: Json) -> None:
    leader = instance.pods.get(0)
    wanted = hook.port or next(iter(leader.ports if leader else ()), None)
    targets = tuple(
        (pod, number)
        for pod in instance.pods.values()
        for port, number in pod.ports.items()
        if wanted in (port, number)
    )
    timeout = hook.timeout or _TIMEOUTS[name]
    world.effects.append(
        CallHook(instance.key, (name, instance.status.uses), targets, hook.path, timeout, body)
    )

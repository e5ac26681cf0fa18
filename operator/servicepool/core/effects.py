"""What the broker wants done."""

from dataclasses import dataclass
from typing import NamedTuple

from servicepool.api.base import Json
from servicepool.api.http import Lease, Problem
from servicepool.api.instance import InstanceSpec, InstanceStatus
from servicepool.api.kinds import Kind
from servicepool.api.record import Recipe
from servicepool.api.tokens import Grant
from servicepool.core.events import Ticket
from servicepool.core.facts import Key, Pod
from servicepool.core.placement.mapper import Role


class Effect:
    __slots__ = ()


class Held(NamedTuple):
    lease: Lease
    grant: Grant


@dataclass(slots=True)
class Answer(Effect):
    ticket: Ticket
    result: Held | Problem


@dataclass(slots=True)
class WriteInstance(Effect):
    """On condition of `version`. Report the instance as it then is, and WriteSettled."""

    key: Key
    uid: str
    version: str
    status: InstanceStatus
    urgent: bool


@dataclass(slots=True)
class CreateInstance(Effect):
    """Report the instance, or InstanceRefused."""

    key: Key
    spec: InstanceSpec


@dataclass(slots=True)
class CreatePods(Effect):
    """Report the pods, and PodsCreated."""

    key: Key
    uid: str
    pool: str | None
    recipe: Recipe
    nodes: tuple[str, ...]
    preempting: bool
    """Whether the scheduler may take other workloads' pods off the nodes for it."""
    roles: tuple[Role, ...] = ()
    """Empty if all members are alike."""
    matched: bool = False
    """Whether placement chose the nodes as a group, so that every pod is pinned."""
    refusing: frozenset[str] = frozenset()
    """The nodes that a pod which is not pinned must keep off."""


@dataclass(slots=True)
class Delete(Effect):
    kind: Kind
    key: Key
    uid: str


@dataclass(slots=True)
class ReadClaim(Effect):
    """From the API server, not from a cache. Report the claim, and ClaimRead."""

    key: Key
    uid: str


@dataclass(slots=True)
class CallHook(Effect):
    """Report HookAnswered."""

    key: Key
    call: tuple[str, int]
    """The hook's name, and the number of the lease that it is for."""
    targets: tuple[tuple[Pod, int], ...]
    path: str
    timeout: float
    body: Json


@dataclass(slots=True)
class Publish(Effect):
    """The object's view may have changed."""

    kind: Kind
    key: Key


@dataclass(slots=True)
class ShowDemand(Effect):
    """Keep placeholder pods for this many instances, in place of those shown before."""

    pool: Key
    qos_class: str
    recipe: Recipe | None
    instances: int

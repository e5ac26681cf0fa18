"""What the broker knows of nodes and pods."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from servicepool.api.placement import DataPlacement
from servicepool.core.calendar import Resources

Key = tuple[str, str]
"""A namespace and a name."""


class Trouble(NamedTuple):
    """What a condition says."""

    reason: str
    message: str


class Taint(NamedTuple):
    key: str
    value: str
    effect: str


@dataclass(frozen=True, slots=True)
class Node:
    name: str
    allocatable: Resources
    labels: Mapping[str, str] = field(default_factory=dict)
    taints: tuple[Taint, ...] = ()
    ready: bool = True
    cordoned: bool = False
    accepts: str | None = None
    """Its owner's CEL over `request`."""
    permanent: bool = False
    """Marked for node autoscalers to keep."""


@dataclass(frozen=True, slots=True)
class Pod:
    uid: str
    node: str | None
    """Where it is bound."""
    resources: Resources
    priority: int = 0
    finished: bool = False
    """It uses no resources any more."""
    expendable: bool = False
    """Its owner gave it a low priority on purpose, so a request may have its place."""
    daemon: bool = False
    """It is there because its node is: a DaemonSet's pod, or a static one."""

    # The rest is known only of an instance's members.
    owner: str | None = None
    """The instance's UID."""
    owner_key: Key = ("", "")
    name: str = ""
    rank: int = 0
    image: str | None = None
    pinned_to: str | None = None
    weight: float | None = None
    data: DataPlacement | None = None
    termination: int = 0
    ip: str | None = None
    ports: Mapping[str, int] = field(default_factory=dict)
    creating: bool = False
    """It is up to the scheduler and the kubelet, and none of its containers has started."""
    ready: bool = False
    deleting: bool = False
    restarts: int = 0
    """Of its main containers."""
    refusal: str | None = None
    """Why the scheduler will not place it."""
    trouble: Trouble | None = None
    """Why it cannot start, or how it last failed."""
    last_words: str = ""
    """The end of a failed container's log."""

    @property
    def incarnation(self) -> str:
        return f"{self.uid}/{self.restarts}"

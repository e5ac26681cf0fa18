"""What the parts of a leader share."""

from collections.abc import Callable
from dataclasses import dataclass, field

from servicepool.api import names
from servicepool.controllers.mirror import Mirror
from servicepool.controllers.tasks import Tasks
from servicepool.core.broker import Broker
from servicepool.core.events import Event
from servicepool.kube.api import KubeApi
from servicepool.kube.keys import Keys


@dataclass
class Context:
    api: KubeApi
    keys: Keys
    broker: Broker
    mirror: Mirror
    tasks: Tasks
    tell: Callable[[Event], None]
    """Gives the broker an event, and carries out what it decides."""
    synced: bool = False
    priority_classes: set[str] = field(default_factory=set)
    """Those of ours that are installed. With only the CRDs there are none."""

    def priority_class(self, *, preempting: bool = False) -> str | None:
        name = names.PREEMPTING_PRIORITY_CLASS if preempting else names.PRIORITY_CLASS
        return name if name in self.priority_classes else None

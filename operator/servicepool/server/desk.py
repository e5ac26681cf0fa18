"""What the lease API needs of the process that it runs in."""

from collections.abc import Callable
from typing import Protocol

from servicepool.api.http import Problem
from servicepool.core.broker import Broker
from servicepool.core.effects import Held
from servicepool.core.events import Event, Ticket
from servicepool.core.facts import Key


class Desk(Protocol):
    broker: Broker

    async def ask(self, request: Callable[[Ticket], Event], identity: Key | None = None) -> Held | Problem:
        """With an identity, the broker is told if the caller leaves."""

    def other_shard(self, namespace: str) -> str | None:
        """None if the namespace is this leader's."""


class Replica(Protocol):
    namespaces: frozenset[str]
    """Those that are served; empty for all."""

    @property
    def desk(self) -> Desk | None:
        """None unless this replica leads."""

    def leader_address(self, other_shard: str | None) -> str | None: ...

    @property
    def ready(self) -> bool: ...

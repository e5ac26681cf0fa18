"""What every kind's status has, in the form that `kubectl wait`, Helm, Flux and Argo CD read."""

from typing import Self

from servicepool.api.base import Condition, Conditions, Model, stamped

_NEEDS_A_CHANGE = frozenset(
    {
        "ChangeRefused",
        "ContainerCrashed",
        "ImagePullFailed",
        "Invalid",
        "InvalidExpression",
        "InvalidTemplate",
        "NameTaken",
        "NamespaceNotSelected",
        "Overcommitted",
        "PodRefused",
        "Refused",
        "TooManyMembers",
    }
)


class Status(Model):
    observed_generation: int | None = None
    """The generation of the spec that this is about; 0 until the operator has seen the object."""
    conditions: Conditions = ()

    @property
    def is_final(self) -> bool:
        """Whether it will stay as it is, however long one waits."""
        return False

    def reported(self, before: tuple[Condition, ...], generation: int, now: float) -> Self:
        """As it is written: stamped, and Stalled if waiting will not make it Ready."""
        own = tuple(entry for entry in self.conditions if entry.type != "Stalled")
        stalled = tuple(
            entry.but(type="Stalled", status="True")
            for entry in own
            if (entry.type, entry.status) == ("Ready", "False")
            and (self.is_final or entry.reason in _NEEDS_A_CHANGE)
        )
        conditions = stamped(own + stalled, before, generation, now)
        return self.but(observed_generation=generation, conditions=conditions)

"""Decides whether a pod is an instance's member, and which of its ports a request means."""

from typing import NamedTuple

from servicepool.api.http import ProblemError
from servicepool.kube.api import Json


class Port(NamedTuple):
    name: str
    number: int


class MemberPod(NamedTuple):
    name: str
    ip: str
    ports: tuple[Port, ...]

    def port(self, wanted: str, usual: int | None) -> Port:
        """Only a declared port: the others are the pod's own business."""
        if not wanted and self.ports:
            return next((port for port in self.ports if port.number == usual), self.ports[0])
        for port in self.ports:
            if wanted in (port.name, str(port.number)):
                return port
        declared = ", ".join(port.name or str(port.number) for port in self.ports) or "none"
        raise ProblemError("NotFound", f"pod {self.name} has no such port; its template declares {declared}")


def as_member(pod: Json, instance_uid: str, incarnation: str) -> MemberPod | None:
    """Labels count for nothing, and anyone who can make a pod can write an owner: hence its UID too."""
    metadata, spec, status = pod["metadata"], pod["spec"], pod.get("status", {})
    owners = [owner["uid"] for owner in metadata.get("ownerReferences", ()) if owner.get("controller")]
    if owners != [instance_uid] or metadata["uid"] != incarnation.partition("/")[0]:
        return None
    # The address of a pod that has stopped may be another's already.
    if status.get("phase") != "Running" or "deletionTimestamp" in metadata or not status.get("podIP"):
        return None
    sidecars = [each for each in spec.get("initContainers", ()) if each.get("restartPolicy") == "Always"]
    ports = tuple(
        Port(port.get("name", ""), port["containerPort"])
        for container in spec["containers"] + sidecars
        for port in container.get("ports", ())
        if port.get("protocol", "TCP") == "TCP"
    )
    return MemberPod(metadata["name"], status["podIP"], ports)

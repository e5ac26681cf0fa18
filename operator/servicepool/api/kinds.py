"""The kinds of object that servicepool reads and writes, and where the API server keeps them."""

import re
from typing import NamedTuple
from urllib.parse import quote

from servicepool.api.names import API_VERSION


class Kind(NamedTuple):
    api_version: str
    name: str
    plural: str

    def path(
        self, namespace: str | None = None, name: str | None = None, subresource: str | None = None
    ) -> str:
        parts = ["", "apis" if "/" in self.api_version else "api", self.api_version]
        if namespace:
            parts += ["namespaces", _segment(namespace)]
        parts.append(self.plural)
        if name is not None:
            parts.append(_segment(name))
        return "/".join([*parts, subresource] if subresource else parts)


def resource_in(path: str) -> str:
    """As RBAC names it, such as `pods` or `servicepools/status`."""
    found = re.search(r"/v1\w*/(?:namespaces/[^/]+/)?([^/]+)(?:/[^/]+(/[^/]+)?)?", path)
    return found[1] + (found[2] or "") if found else ""


def _segment(text: str) -> str:
    """Keeps a name from addressing anything but one object."""
    if not text.strip("."):
        raise ValueError(f"{text!r} is not a name")
    return quote(text, safe=":")


POOL = Kind(API_VERSION, "ServicePool", "servicepools")
INSTANCE = Kind(API_VERSION, "ServiceInstance", "serviceinstances")
CLAIM = Kind(API_VERSION, "ServiceClaim", "serviceclaims")
QOS_CLASS = Kind(API_VERSION, "QoSClass", "qosclasses")
COUNTED_RESOURCE = Kind(API_VERSION, "CountedResource", "countedresources")
RESERVATION = Kind(API_VERSION, "Reservation", "reservations")
AVAILABILITY_CHECK = Kind(API_VERSION, "AvailabilityCheck", "availabilitychecks")
RECORD = Kind(API_VERSION, "ServicePoolRecord", "servicepoolrecords")

CONFIG_MAP = Kind("v1", "ConfigMap", "configmaps")
EVENT = Kind("v1", "Event", "events")
NAMESPACE = Kind("v1", "Namespace", "namespaces")
NODE = Kind("v1", "Node", "nodes")
POD = Kind("v1", "Pod", "pods")
SECRET = Kind("v1", "Secret", "secrets")
SERVICE = Kind("v1", "Service", "services")
ACCESS_REVIEW = Kind("authorization.k8s.io/v1", "SubjectAccessReview", "subjectaccessreviews")
DISRUPTION_BUDGET = Kind("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets")
LEADER_LEASE = Kind("coordination.k8s.io/v1", "Lease", "leases")
NETWORK_POLICY = Kind("networking.k8s.io/v1", "NetworkPolicy", "networkpolicies")
NODE_METRICS = Kind("metrics.k8s.io/v1beta1", "NodeMetrics", "nodes")
PRIORITY_CLASS = Kind("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses")
TOKEN_REVIEW = Kind("authentication.k8s.io/v1", "TokenReview", "tokenreviews")

CLUSTER_SCOPED = (QOS_CLASS, COUNTED_RESOURCE, NAMESPACE, NODE, PRIORITY_CLASS)

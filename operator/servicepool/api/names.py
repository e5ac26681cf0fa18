"""The names by which servicepool's objects find each other in a cluster."""

import re

GROUP = "servicepool.io"
VERSION = "v1alpha1"
API_VERSION = f"{GROUP}/{VERSION}"

POOL_LABEL = f"{GROUP}/pool"
INSTANCE_LABEL = f"{GROUP}/instance"
PLACEHOLDER_LABEL = f"{GROUP}/placeholder"
PLACEHOLDER_GANG_LABEL = f"{GROUP}/placeholder-gang"
SHARD_LABEL = f"{GROUP}/shard"
"""On a namespace, node, class or counted resource: which operator it belongs to."""

HEARTBEAT_ANNOTATION = f"{GROUP}/heartbeat"
"""On a claim: each new value is one heartbeat."""
RESTART_ANNOTATION = f"{GROUP}/restartedAt"
"""On a pool: each new value makes a new revision."""
MAIN_CONTAINERS_ANNOTATION = f"{GROUP}/main-containers"
PINNED_ANNOTATION = f"{GROUP}/pinned-to"
WEIGHT_ANNOTATION = f"{GROUP}/weight"
DATA_ANNOTATION = f"{GROUP}/data"
RUN_ANNOTATION = f"{GROUP}/run"
"""On a claim: each new value reports one run, as `WORK SECONDS` and then anything."""

# On nodes
SPEED_LABEL = f"{GROUP}/speed"
LATENCY_LABEL = f"{GROUP}/latency"
BANDWIDTH_LABEL = f"{GROUP}/bandwidth"
ACCEPTS_ANNOTATION = f"{GROUP}/accepts"

SYSTEM_NAMESPACE = "servicepool-system"
OPERATOR_SERVICE = "servicepool-operator"
GATEWAY_SERVICE = "servicepool-gateway"
PEER_HOST = "servicepool-peer"
"""The name by which replicas and gateways ask for the certificate that the operator made itself."""
KEYS_SECRET = "servicepool-keys"
DISCOVERY_CONFIG_MAP = "servicepool-discovery"

# The first two have one value, so that the scheduler never preempts a lease for another pool pod.
PRIORITY_CLASS = "servicepool"
PREEMPTING_PRIORITY_CLASS = "servicepool-preempting"
PLACEHOLDER_PRIORITY_CLASS = "servicepool-placeholder"
PRIORITY = 1000

MISSED_HEARTBEATS = 3
GATEWAY_FRESHNESS = 0.2
"""Seconds for which a gateway may trust what it read of a reusable instance. A reset outwaits this."""


def is_lease_id(text: str) -> bool:
    return re.fullmatch(r".+-[0-9a-f]{8}", text) is not None


def instance_of(lease_id: str) -> str:
    return lease_id.rpartition("-")[0]


def member_name(instance: str, rank: int) -> str:
    return f"{instance}-{rank}"

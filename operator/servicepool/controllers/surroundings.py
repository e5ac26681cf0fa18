"""The Service, network policies and disruption budget around a pool's pods."""

from servicepool.api import kinds, names
from servicepool.api.base import Json
from servicepool.api.pool import Access
from servicepool.controllers.facts import controller_of
from servicepool.core.facts import Key, Trouble
from servicepool.kube.api import KubeApi

Wanted = tuple[kinds.Kind, str, Json]
"""A kind, a name and a spec."""

_SYSTEM: Json = {
    "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": names.SYSTEM_NAMESPACE}},
    "podSelector": {"matchLabels": {"app.kubernetes.io/part-of": "servicepool"}},
}


def service(name: str, selector: Json) -> Wanted:
    """Gives each member a host name, before it is ready, since a gang needs them to get ready."""
    return kinds.SERVICE, name, {"clusterIP": "None", "publishNotReadyAddresses": True, "selector": selector}


def of_pool(pool: str, access: Access) -> list[Wanted]:
    labels = {names.POOL_LABEL: pool}
    peers = [_SYSTEM] if access == "Gateway" else [_SYSTEM, {"podSelector": {}}]
    # Pods whose owner has no scale subresource need an integer here. This one can never be met.
    budget = {"selector": {"matchLabels": labels}, "minAvailable": 1_000_000}
    return [
        service(pool, labels),
        (kinds.NETWORK_POLICY, f"servicepool-{pool}", _ingress(labels, peers)),
        (kinds.DISRUPTION_BUDGET, f"servicepool-{pool}", budget),
    ]


def of_gang(instance: str) -> Wanted:
    """Lets members reach each other where the pool's policy admits only the gateway."""
    labels = {names.INSTANCE_LABEL: instance}
    return (
        kinds.NETWORK_POLICY,
        f"servicepool-{instance}",
        _ingress(labels, [{"podSelector": {"matchLabels": labels}}]),
    )


def _ingress(labels: Json, peers: list[Json]) -> Json:
    return {"podSelector": {"matchLabels": labels}, "policyTypes": ["Ingress"], "ingress": [{"from": peers}]}


async def ensure(api: KubeApi, owner: Key, references: list[Json], wanted: Wanted) -> Trouble | None:
    """Creates or corrects the object. One that belongs to something else is left alone."""
    kind, name, spec = wanted
    existing = await api.get(kind, owner[0], name)
    if existing is None:
        metadata = {"namespace": owner[0], "name": name, "ownerReferences": references}
        await api.create(kind, {"metadata": metadata, "spec": spec})
        return None
    controller = controller_of(existing)
    if (controller.get("kind"), controller.get("name")) != (references[0]["kind"], owner[1]):
        return Trouble(
            "NameTaken",
            f"metadata.name: it needs the {kind.name} {name}, which belongs to something else. Rename one.",
        )
    if controller["uid"] != references[0]["uid"] or any(
        existing["spec"].get(k) != v for k, v in spec.items()
    ):
        await api.patch(kind, owner[0], name, {"metadata": {"ownerReferences": references}, "spec": spec})
    return None

"""An instance's endpoint reference, and its lease as a holder sees it."""

from servicepool.api.http import Lease, Problem, problem
from servicepool.api.instance import Endpoint, LeaseSummary, Member, ReferenceParameters
from servicepool.api.names import instance_of
from servicepool.api.placement import ZONE_LABEL
from servicepool.api.tokens import Grant
from servicepool.core.effects import Held
from servicepool.core.leasing.state.entities import Instance
from servicepool.core.leasing.state.world import World

_SCHEMES = ("tcp", "https", "grpc")


def endpoint_of(world: World, instance: Instance) -> Endpoint:
    """Every member must be running."""
    (namespace, name), pool, leader = instance.key, instance.shape.pool, instance.pods[0]
    address = None
    for port_name, port in list(leader.ports.items())[:1]:
        scheme = next((scheme for scheme in _SCHEMES if port_name.startswith(scheme)), "http")
        address = f"{scheme}://{leader.name}.{instance.spec.pool or name}.{namespace}.svc:{port}"
    gateway = world.gateway_address if pool else None
    placement = pool.spec.placement if pool and pool.spec else instance.spec.placement
    site_label = (placement and placement.site_label) or ZONE_LABEL
    return Endpoint(
        address=address,
        gateway_address=f"{gateway}/instances/{name}/" if gateway else None,
        access=pool.spec.effective_access if pool and pool.spec else "Namespace",
        reference_parameters=ReferenceParameters(service_instance_id=name),
        ports=dict(leader.ports),
        members=tuple(
            Member(
                name=pod.name,
                ip=pod.ip or "",
                node=pod.node or "",
                site=node.labels.get(site_label) if (node := world.fleet.nodes.get(pod.node or "")) else None,
                image=pod.image,
                weight=pod.weight or 1 / len(instance.pods),
                data=pod.data,
            )
            for _, pod in sorted(instance.pods.items())
        ),
    )


def held(instance: Instance) -> Held:
    record = instance.status.lease
    assert record and instance.uid
    lease = Lease.trusted(
        pool=instance.spec.pool,
        instance=instance.key[1],
        qos_class=instance.spec.qos_class,
        endpoint=instance.status.endpoint,
        **{name: getattr(record, name) for name in LeaseSummary.model_fields},
    )
    return Held(lease, Grant(instance.key[0], instance.uid, record.id, record.sequence))


def leased_instance(world: World, namespace: str, lease_id: str) -> Instance | None:
    instance = world.instances.get((namespace, instance_of(lease_id)))
    return instance if instance and instance.tenure and instance.tenure.record.id == lease_id else None


def lease_over(world: World, namespace: str, id_or_request: str) -> Problem:
    if ended := world.endings.get((namespace, id_or_request)):
        return problem("LeaseOver", ended.message, reason=ended.reason)
    return problem("LeaseOver", "The lease ended some time ago, or never existed.", reason="Unknown")

"""What each tenant asks for and holds: for its turn, and against its class's quotas."""

from servicepool.api.http import Problem, problem
from servicepool.core.leasing.state.accounts import Account
from servicepool.core.leasing.state.entities import Claim, Shape
from servicepool.core.leasing.state.ledger import Footing, horizon
from servicepool.core.leasing.state.lines import Standing, Tenant
from servicepool.core.leasing.state.world import World


def quota_node(shape: Shape) -> str:
    """Holds a namespace's quota over time, so that reservations count too."""
    return f"quota/{shape.tier.name}/{shape.namespace}"


def namespace_account(shape: Shape) -> Account:
    return shape.tier.name, shape.namespace


def _tenant_account(shape: Shape, tenant: Tenant) -> Account:
    """All of a namespace's claims without a holder are one tenant, or leaving it out would lift the quota."""
    return shape.tier.name, "" if tenant[0] else shape.namespace, tenant


def standing(world: World, shape: Shape, tenant: Tenant | None = None) -> Standing:
    """Of a tenant within the shape's class; without one, of the namespace."""
    return world.accounts.standing(_tenant_account(shape, tenant) if tenant else namespace_account(shape))


def account(
    world: World, shape: Shape, tenant: Tenant, *, waiting: int = 0, holding: int = 0, seconds: float = 0.0
) -> None:
    for key in (namespace_account(shape), _tenant_account(shape, tenant)):
        world.accounts.change(key, waiting=waiting, holding=holding, seconds=seconds)
        if waiting + holding < 0:
            _wake_next(world, key)
    if holding < 0:
        for other in world.backlog:
            if other.tier is shape.tier:
                other.queued.improved(tenant, standing(world, other, tenant))


def excess(world: World, shape: Shape, tenant: Tenant, *, reserved: bool) -> tuple[Account, Problem] | None:
    """The account that one more request would overdraw. A reserved seat has its namespace's quota already."""
    quota, name = shape.tier.spec.quota, shape.tier.name
    key, most = _tenant_account(shape, tenant), quota.leases_per_holder
    who, field = tenant[1] or tenant[0] or "The namespace's claims without a holder", "leasesPerHolder"
    if most is None or world.accounts.asking(key) < most:
        key, most = namespace_account(shape), quota.leases_per_namespace
        who, field = f"Namespace {shape.namespace}", "leasesPerNamespace"
        if most is None or reserved or world.accounts.asking(key) < most:
            return None
    asking = world.accounts.asking(key)
    detail = (
        f"{who}: {asking} leases are held or awaited, and quota.{field} of class {name} is {most}. "
        f"Release {asking + 1 - most}."
    )
    return key, problem("OverQuota", detail)


def has_room(world: World, shape: Shape, until: float) -> bool:
    """Whether the namespace's leases and reservations leave one of its quota free, from now until then."""
    if shape.tier.spec.quota.leases_per_namespace is None:
        return True
    free_until = horizon(world.ledger.firm, ((quota_node(shape), {"leases": 1}),), world.now)
    return free_until > world.now and free_until >= until


def for_spare(shape: Shape, limits: Footing) -> Footing:
    """The limits without the quota, unless that is zero: a spare serves whoever follows the next release."""
    if not shape.tier.spec.quota.leases_per_namespace:
        return limits
    return tuple(seat for seat in limits if seat[0] != quota_node(shape))


def reserved_up(world: World, shape: Shape) -> Problem | None:
    """Whether the namespace's quota is all in leases and reservations at this moment."""
    if has_room(world, shape, world.now):
        return None
    most = shape.tier.spec.quota.leases_per_namespace
    detail = (
        f"Namespace {shape.namespace} has leased or reserved all {most} of quota.leasesPerNamespace "
        f"of class {shape.tier.name}."
    )
    return problem("OverQuota", detail)


def park(world: World, claim: Claim, key: Account | None) -> None:
    """A claim over quota waits at that account, in order of arrival. None takes it out of the line."""
    if claim.over_quota == key:
        return
    if (before := claim.over_quota) is not None:
        del world.over_quota[before][claim]
        if not world.over_quota[before]:
            del world.over_quota[before]
        _wake_next(world, before)
    if key is not None:
        world.over_quota.setdefault(key, {})[claim] = None
    claim.over_quota = key


def _wake_next(world: World, key: Account) -> None:
    if line := world.over_quota.get(key):
        world.touch(next(iter(line)))

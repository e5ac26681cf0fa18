"""A claim's heartbeats come by a watch, which may lag. So its silence is confirmed by reading it."""

from servicepool.core.effects import ReadClaim
from servicepool.core.facts import Key
from servicepool.core.leasing.state.entities import Claim
from servicepool.core.leasing.state.world import World


def confirmed(world: World, claim: Claim, deadline: float) -> bool:
    """Whether it was still silent at a deadline that has passed. If unknown, it is looked at again."""
    if not claim.reading and claim.read_at < deadline:
        claim.reading, claim.read_at = True, world.now
        world.effects.append(ReadClaim(claim.key, claim.uid))
    return not claim.reading


def claim_read(world: World, identity: Key) -> None:
    if claim := world.claim_of.get(identity):
        claim.reading = False
        world.touch(claim)
        if instance := world.leases.get(identity):
            world.touch(instance)

"""No lease ends for heartbeats that were sent but could not be heard."""

from dataclasses import replace

from servicepool.api import kinds
from servicepool.core import effects, events
from tests.core.leasing.stage import NAMESPACE, Stage, condition

MINE = kinds.CLAIM, (NAMESPACE, "mine")


class StalledWatch(Stage):
    """A claim's heartbeats reach the store, and no watch reports them."""

    def beat_for(self, seconds):
        for _ in range(seconds):
            self.standing[MINE] = replace(self.standing[MINE], heartbeat=str(self.now))
            self.run(1)

    def _perform(self, effect):
        if isinstance(effect, effects.ReadClaim):
            self.tell(self.standing[kinds.CLAIM, effect.key])
            self.tell(events.ClaimRead(effect.key, effect.uid))
        else:
            super()._perform(effect)


def stage_with_a_pool():
    stage = StalledWatch(1)
    stage.pool(idle=1, maxInstances=1)
    stage.run(10)
    return stage


def test_a_claims_lease_ends_only_when_a_read_confirms_its_silence():
    stage = stage_with_a_pool()
    stage.claim("mine", heartbeat="1s")
    stage.beat_for(20)
    assert stage.status(kinds.CLAIM, "mine").phase == "Bound"
    stage.run(7)
    assert condition(stage.status(kinds.CLAIM, "mine")).reason == "HeartbeatMissed" and not stage.leases()


def test_a_waiting_claim_fails_only_when_a_read_confirms_its_silence():
    stage = stage_with_a_pool()
    stage.lease()
    stage.claim("mine", heartbeat="1s")
    stage.beat_for(20)
    assert stage.status(kinds.CLAIM, "mine").phase == "Pending"
    stage.run(7)
    assert condition(stage.status(kinds.CLAIM, "mine")).reason == "HeartbeatMissed"


def test_row_27_the_count_of_missed_heartbeats_starts_afresh_after_an_outage():
    stage = stage_with_a_pool()
    lease = stage.lease(heartbeat="1s")
    stage.tell(events.Reachable(False))
    stage.run(60)
    stage.tell(events.Reachable(True))
    stage.run(2.5)
    assert list(stage.leases()) == [lease.id]
    stage.run(1)
    assert not stage.leases()

"""What a deleted pool leaves behind."""

from servicepool.api import kinds
from servicepool.core import effects
from tests.core.leasing.stage import Stage


class RecordKeeper(Stage):
    needed = True

    def _take(self, effect):
        if isinstance(effect, effects.Publish) and effect.kind == kinds.RECORD:
            self.needed, _ = self.broker.record(effect.key)
        super()._take(effect)


def test_its_service_and_policies_go_with_its_last_pod_and_not_with_its_last_epitaph():
    stage = RecordKeeper(2)
    stage.pool(idle=1)
    stage.run(10)
    lease = stage.lease(key="retried")
    stage.delete(kinds.POOL, "pool")
    stage.run(5)
    assert stage.needed
    stage.shutdown = 1
    stage.release(lease.id)
    stage.run(10)
    assert stage.instances and not stage.pods and not stage.needed

"""What a claim says while its onLease hook runs. The library takes silence for a missing operator."""

from functools import partial

import pytest

from servicepool.api import kinds
from servicepool.core import effects
from tests.core.leasing.stage import Stage, condition


class SlowHooks(Stage):
    def __init__(self, seconds):
        self.seconds, self.said = seconds, []
        super().__init__(1)

    def _take(self, effect):
        if isinstance(effect, effects.CallHook):
            self.at(self.now + self.seconds, partial(super()._take, effect))
            return
        if isinstance(effect, effects.Publish) and effect.kind == kinds.CLAIM:
            self.said.append(condition(self.broker.view(effect.kind, effect.key)).reason)
        super()._take(effect)


@pytest.mark.parametrize(("seconds", "said"), [(0.5, ["Bound"]), (2, ["Preparing", "Bound"])])
def test_a_claim_speaks_of_a_hook_only_if_it_is_slow(seconds, said):
    stage = SlowHooks(seconds)
    stage.pool(idle=1, hooks={"onLease": {"path": "/lease"}})
    stage.run(10)
    stage.claim("mine", timeout=0)
    stage.run(10)
    assert stage.said == said

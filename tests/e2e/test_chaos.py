"""Short runs of `make chaos`, and of the failover and overload benchmarks."""

import asyncio

from benchmarks import failover, overload
from benchmarks.bench import bench
from chaos.checker import DOUBLE_LEASE, HANDED_ON, LOST_LEASE, check, tenancies
from chaos.faults import SHARES
from chaos.holders import INTERFACES
from chaos.report import report
from chaos.run import Settings, run


def test_no_promise_is_broken_by_one_fault_of_each_kind(cluster, tmp_path):
    history = run(cluster, Settings(1, 2000, len(SHARES), tmp_path, outwait_epitaphs=False))
    assert not (violations := check(history)), report(history, violations)
    assert {fault.kind for fault in history.faults} == set(SHARES)
    assert {call.interface for call in history.calls} == set(INTERFACES)
    assert len(tenancies(history)) > len(INTERFACES)


def test_the_checker_catches_a_build_without_the_write_condition(cluster, tmp_path):
    def is_caught(seed):
        directory = tmp_path / str(seed)
        directory.mkdir()
        history = run(
            cluster, Settings(seed, 3000, 8, directory, only=["delay-writes"], write_condition=False)
        )
        return any(violation.kind in (DOUBLE_LEASE, LOST_LEASE, HANDED_ON) for violation in check(history))

    assert any(map(is_caught, (1, 2, 3)))  # a seed does not fix the timing, so one run may do no harm


def test_a_rolling_upgrade_fails_no_request_made_through_the_library(cluster):
    async def upgrade_under_load():
        async with bench(cluster, nodes=1) as here:
            await here.pool("pool", 5)
            await here.settled()
            return await failover.trial(here, "upgrade")

    outcome = asyncio.run(upgrade_under_load())
    assert outcome["leases"] > 1 and outcome["failed"] == 0


def test_a_flood_is_shed_while_holders_beat_and_release(cluster):
    async def swamp():
        async with overload.ground(cluster, spares=25) as here:
            outcome = await here.swamp(rate=2500, seconds=8)
            await here.filled()
            return outcome, here.operator.log

    outcome, log = asyncio.run(swamp())
    assert {name for name in outcome.flood if name.startswith("acquire")} >= {"acquire 201", "acquire 503"}
    assert set(outcome.holders) == {"before 201", "heartbeat 200", "release 204", "afterwards 201"}
    assert "Traceback" not in log

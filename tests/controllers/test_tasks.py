import asyncio
from contextlib import suppress

from servicepool.controllers.tasks import Tasks


def test_a_term_ends_though_a_task_loses_its_cancellation():
    async def stubborn():
        with suppress(asyncio.CancelledError):
            await asyncio.Event().wait()
        await asyncio.Event().wait()

    async def has_closed():
        tasks = Tasks()
        tasks.spawn(stubborn())
        await asyncio.sleep(0)
        done, _ = await asyncio.wait([asyncio.create_task(tasks.close())], timeout=20)
        return bool(done)

    assert asyncio.run(has_closed())

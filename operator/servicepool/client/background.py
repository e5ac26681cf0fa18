"""The event loop on which blocking clients do their work, in a thread of its own."""

import asyncio
import os
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractAsyncContextManager, contextmanager
from functools import cache
from typing import Any, ParamSpec, TypeVar

_T = TypeVar("_T")
_P = ParamSpec("_P")
_starting = threading.Lock()


class _LastingExecutor(ThreadPoolExecutor):
    """Python shuts executors down before its exit handlers, which need this one to look up host names."""

    def submit(self, call: Callable[_P, _T], /, *args: _P.args, **kwargs: _P.kwargs) -> Future[_T]:
        try:
            return super().submit(call, *args, **kwargs)
        except RuntimeError:
            done: Future[_T] = Future()
            done.set_result(call(*args, **kwargs))
            return done


@cache
def _loop_of(_process: int) -> asyncio.AbstractEventLoop:
    """A forked process has the loop but not its thread, and so gets a new one."""
    loop = asyncio.new_event_loop()
    loop.set_default_executor(_LastingExecutor(thread_name_prefix="servicepool"))
    threading.Thread(target=loop.run_forever, name="servicepool", daemon=True).start()
    return loop


def run(work: Coroutine[Any, Any, _T], undo: Callable[[_T], Awaitable[object]] | None = None) -> _T:
    """On Ctrl-C it cancels the work and waits for its clean-up, or undoes it if it was done already."""
    with _starting:
        loop = _loop_of(os.getpid())
    outcome: Future[_T] = Future()
    started: list[asyncio.Task[_T]] = []

    def start() -> None:
        started.append(task := loop.create_task(work))
        task.add_done_callback(report)

    def report(task: asyncio.Task[_T]) -> None:
        try:
            outcome.set_result(task.result())
        except (Exception, asyncio.CancelledError) as error:
            outcome.set_exception(error)

    async def abort() -> None:
        for task in started:
            task.cancel()
            await asyncio.wait([task])
            if undo and not task.cancelled() and not task.exception():
                await undo(task.result())

    try:
        loop.call_soon_threadsafe(start)
        outcome.exception()
    except BaseException:
        wait([asyncio.run_coroutine_threadsafe(abort(), loop)])
        raise
    return outcome.result()


@contextmanager
def entered(manager: AbstractAsyncContextManager[_T]) -> Iterator[_T]:
    async def leave(_: object = None) -> None:
        await manager.__aexit__(None, None, None)

    value = run(manager.__aenter__(), leave)
    try:
        yield value
    finally:
        run(leave())

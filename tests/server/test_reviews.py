"""A flood of questions that get refused shuts nobody out."""

import asyncio

import pytest

from servicepool.api.http import ProblemError
from servicepool.server import reviews
from servicepool.server.reviews import Reviews
from servicepool.server.turns import AT_ONCE

FLOOD = 1000


class Judge:
    """Accepts what starts with `good` at once. The rest it refuses, when it is let."""

    def __init__(self):
        self.asked, self.let, self.reviews = [], asyncio.Event(), Reviews(self._review)

    async def _review(self, question):
        self.asked.append(question)
        if not question.startswith("good"):
            await self.let.wait()
        return question.startswith("good")

    def ask(self, question, *source):
        return asyncio.create_task(self.reviews.get(question, lambda: source))

    async def flood(self, source, count=FLOOD):
        asking = [self.ask(f"junk {n}", *source(n)) for n in range(len(self.asked), len(self.asked) + count)]
        await settle()
        return asking


async def settle():
    for _ in range(10):
        await asyncio.sleep(0)


@pytest.mark.parametrize(
    ("flooder", "caller"),
    [
        (lambda n: ("bad",), ("other",)),
        (lambda n: ("bad", f"made up {n}"), ("other",)),
        (lambda n: ("bad", "other"), ("other",)),
        (lambda n: ("ingress", "bad", f"made up {n}"), ("ingress", "other")),
        (lambda n: ("standby", "ingress", "bad", f"made up {n}"), ("standby", "ingress", "other")),
    ],
)
def test_another_source_does_not_wait_for_the_flood(flooder, caller):
    async def run():
        judge = Judge()
        await judge.flood(flooder)
        assert await judge.ask("good", *caller)
        assert len(judge.asked) <= AT_ONCE[1] + 1

    asyncio.run(run())


def test_the_same_source_is_served_in_its_turn():
    async def run():
        judge = Judge()
        earlier = await judge.flood(lambda n: ("shared",))
        good = judge.ask("good", "shared")
        later = [judge.ask(f"later {n}", "shared") for n in range(FLOOD)]
        judge.let.set()
        assert await good and not any(await asyncio.gather(*earlier, *later))
        assert judge.asked.index("good") == FLOOD

    asyncio.run(run())


def test_callers_who_hang_up_leave_the_line_and_start_no_more_reviews():
    async def run():
        judge = Judge()
        for _ in range(3):
            for asking in await judge.flood(lambda n: ("shared",)):
                asking.cancel()
            await settle()
        assert len(judge.asked) == AT_ONCE[1]
        judge.let.set()
        assert await judge.ask("good", "shared")
        assert len(judge.asked) == AT_ONCE[1] + 1

    asyncio.run(run())


def test_a_caller_accepted_before_passes_a_flood_at_its_own_address(monkeypatch):
    async def run():
        judge = Judge()
        assert await judge.ask("good", "shared")
        judge.let.set()
        await asyncio.gather(*await judge.flood(lambda n: ("shared",), 11_000))  # more than are remembered
        judge.let.clear()
        await judge.flood(lambda n: ("shared",))
        assert await judge.ask("good", "shared")
        assert judge.asked.count("good") == 2

    monkeypatch.setattr(reviews, "TRUST_FOR", 0)
    monkeypatch.setattr(reviews, "PATIENCE", 120)
    asyncio.run(run())


def test_those_who_ask_the_same_share_a_review_also_in_line():
    async def run():
        judge = Judge()
        await judge.flood(lambda n: ("shared",), 100)
        asking = [judge.ask("good", "shared") for _ in range(200)]
        judge.let.set()
        assert all(await asyncio.gather(*asking)) and judge.asked.count("good") == 1

    asyncio.run(run())


def test_the_wait_for_a_turn_is_bounded(monkeypatch):
    async def run():
        judge = Judge()
        await judge.flood(lambda n: ("shared",), AT_ONCE[1])
        with pytest.raises(ProblemError) as refusal:
            await judge.ask("good", "shared")
        assert refusal.value.problem.status == 429

    monkeypatch.setattr(reviews, "PATIENCE", 0.01)
    asyncio.run(run())

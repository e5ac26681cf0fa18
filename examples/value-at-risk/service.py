"""The MPI program. Rank 0 takes requests over HTTP, and every rank keeps its share of the scenarios."""

import json
import os
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import market
import numpy as np
import pricing
from mpi4py import MPI

PORT = 8080
MOST_WORK, MOST_POSITIONS = 5000, 10_000
WORLD = MPI.COMM_WORLD


def meet() -> None:
    """A barrier that sleeps. MPI's own waits spin, and would use up a CPU limit."""
    request = WORLD.Ibarrier()
    while not request.Test():
        time.sleep(0.004)


class Share:
    """This member's blocks of scenarios, and the portfolio's gains in them."""

    def __init__(self) -> None:
        weights = np.cumsum([0, *WORLD.allgather(float(os.environ["SERVICEPOOL_WEIGHT"]))])
        self._bounds = weights[WORLD.rank : WORLD.rank + 2] / weights[-1]
        self._reader = market.Reader(staged=os.environ.get("SERVICEPOOL_DATA") == "Staged")
        self._blocks: list[tuple[np.ndarray, np.ndarray]] = []

    def run(self, portfolio: list[pricing.Position], work: int, delay: float) -> list[np.ndarray]:
        numbers = range(*(round(work * bound) for bound in self._bounds))
        self._blocks = []
        pages = [self._reader.page(number % market.PAGES, delay) for number in numbers]
        for number, page in zip(numbers, pages, strict=True):
            prices = pricing.scenarios(number, page)
            self._blocks.append((prices, pricing.gains(portfolio, prices)))
        return [gains for _, gains in self._blocks]

    def what_if(self, trades: list[pricing.Position]) -> list[np.ndarray]:
        return [gains + pricing.gains(trades, prices) for prices, gains in self._blocks]

    def take_part(self, order: tuple | None = None) -> list | None:
        """Rank 0 gives the order, and gets each member's gains, or its error."""
        meet()
        name, *arguments = WORLD.bcast(order)
        try:
            outcome = np.concatenate([np.zeros(0, np.int64), *getattr(self, name)(*arguments)])
        except OSError as error:
            outcome = f"member {WORLD.rank} cannot read market data: {error}"
        meet()
        return WORLD.gather(outcome)


def positions(entries: list[dict]) -> list[pricing.Position]:
    if len(entries) > MOST_POSITIONS:
        raise ValueError(f"there may be {MOST_POSITIONS} positions at most")
    return [pricing.Position(**entry).checked() for entry in entries]


class Requests(BaseHTTPRequestHandler):
    timeout = 10
    share: Share
    has_scenarios = False

    def do_POST(self) -> None:
        try:
            order = self._order(json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0)))))
        except (KeyError, TypeError, ValueError) as error:
            self._answer(400, {"error": f"{type(error).__name__}: {error}"})
            return
        began = time.perf_counter()
        outcomes = self.share.take_part(order)
        errors = [outcome for outcome in outcomes if isinstance(outcome, str)]
        Requests.has_scenarios = not errors
        if errors:
            self._answer(502, {"error": errors[0]})
            return
        result = pricing.risk(np.concatenate(outcomes)) | {"scenarios": [len(each) for each in outcomes]}
        self._answer(200, result | {"seconds": time.perf_counter() - began})

    def _order(self, body: dict) -> tuple:
        if self.path == "/what-if" and self.has_scenarios:
            return "what_if", positions(body["trades"])
        if self.path != "/run":
            raise ValueError("POST /run first, and then /what-if")
        if type(work := body["work"]) is not int or not 1 <= work <= MOST_WORK:
            raise ValueError(f"work must be a whole number from 1 to {MOST_WORK}")
        if not 0 <= (delay := body.get("dataDelay", 0)) <= 1:
            raise ValueError("dataDelay must be from 0 to 1")
        return "run", positions(body["portfolio"]), work, delay

    def _answer(self, status: int, document: dict) -> None:
        body = json.dumps(document).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    meet()
    Requests.share = Share()
    if WORLD.rank == 0:  # the port opens once every member has joined, so a ready gang is a whole one
        HTTPServer(("", PORT), Requests).serve_forever()
    while True:
        Requests.share.take_part()

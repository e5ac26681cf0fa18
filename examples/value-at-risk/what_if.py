"""Values a portfolio's risk in gold and in bronze, and then asks what a hedge would change."""

import random

from servicepool import Client

WORK = 200  # thousands of scenarios
HEDGE = [{"asset": asset, "kind": "put", "quantity": 1500, "strike": 98, "years": 0.25} for asset in range(4)]


def portfolio() -> list[dict]:
    draw = random.Random(1)
    return [
        {
            "asset": draw.randrange(8),
            "kind": draw.choice(("call", "call", "put")),
            "quantity": draw.randrange(-50, 200),
            "strike": draw.randrange(80, 120),
            "years": draw.choice((0.25, 0.5, 1, 2)),
        }
        for _ in range(200)
    ]


def main() -> None:
    for qos_class in ("gold", "bronze"):
        with Client().lease("value-at-risk", qos_class=qos_class, work=WORK) as lease:

            def ask(path: str, **body: object) -> dict:
                return lease.http.post(path, json=body).raise_for_status().json()

            before = ask("/run", portfolio=portfolio(), work=WORK)
            lease.report(WORK, before["seconds"])
            hedged = ask("/what-if", trades=HEDGE)
            full = ask("/run", portfolio=portfolio() + HEDGE, work=WORK)
            print(
                f"{qos_class}: {len(lease.endpoint.members)} members, {before['seconds']:.2f}s"
                f" (predicted {lease.predicted_seconds:.2f}s), value at risk {before['valueAtRisk']:.2f}\n"
                f"  hedged {hedged['valueAtRisk']:.2f} in {hedged['seconds']:.2f}s;"
                f" a full run gives {full['valueAtRisk']:.2f}"
            )


if __name__ == "__main__":
    main()

"""Prints two made-up weeks of an office's requests, as a trace for `servicepool simulate pool`."""

import math
import random

DAY, HOUR = 86_400, 3_600
PEAK = 0.2  # requests a second


def rate(second: float) -> float:
    """A morning and an afternoon, little at night, and less at weekends."""
    hour = second % DAY / HOUR
    busy = math.exp(-(((hour - 10.5) / 1.8) ** 2)) + 0.7 * math.exp(-(((hour - 15) / 2) ** 2))
    return PEAK * min(0.01 + busy * (1 if second // DAY % 7 < 5 else 0.15), 1)


def main() -> None:
    chance, second = random.Random(0), 0.0
    print("time_s,hold_s")
    while (second := second + chance.expovariate(PEAK)) < 14 * DAY:
        if chance.random() < rate(second) / PEAK:
            print(f"{second:.1f},{chance.uniform(60, 600):.0f}")


if __name__ == "__main__":
    main()

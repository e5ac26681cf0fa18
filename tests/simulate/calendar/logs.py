"""Generated job logs."""

import random


def line(number, submit, run, width, requested, user=1):
    return f"{number} {submit} -1 {run} {width} -1 -1 {width} {requested} -1 1 {user} -1 -1 -1 -1 -1 -1"


def busy_log(jobs=400, nodes=32, seed=0):
    rng, submit, lines = random.Random(seed), 0, [f"; MaxProcs: {nodes}"]
    for number in range(1, jobs + 1):
        submit += round(rng.expovariate(1 / 450))
        width, requested = rng.choice([1, 1, 1, 2, 2, 4, 8, 16, nodes]), rng.choice([300, 900, 3600, 10800])
        lines.append(line(number, submit, rng.randint(1, requested), width, requested, rng.randint(1, 9)))
    return "\n".join(lines) + "\n"

"""Gold under a bronze flood, and two unequal askers, on a simulated cluster with the operator's broker."""

import click

from servicepool.api.base import Json
from servicepool.simulate.classes.manifests import Manifests
from servicepool.simulate.classes.play import Play
from servicepool.simulate.classes.report import Report
from servicepool.simulate.classes.scenario import Scenario

SEATS, GOLD_HOLD, SKIP = 200, 60, 600
FLOODS: dict[str, tuple[Json, Json]] = {
    "short": ({"hold": [60, 180]}, {}),
    "short, reused": ({"hold": [60, 180]}, {"reuse": True}),
    "long": ({"hold": [600, 1800]}, {}),
    "long, booked": ({"hold": 1200, "duration": 1200, "door": "claim"}, {}),
    "long, preemptible": ({"hold": [600, 1800]}, {"preemptible": True}),
}
ASKERS: dict[str, tuple[Json, ...]] = {
    "http": ({"hold": [60, 180]}, {"hold": [60, 180]}),
    "claims": ({"hold": 120, "duration": 120, "door": "claim"},) * 2,
    "claims, unequal": tuple({"hold": hold, "duration": hold, "door": "claim"} for hold in (300, 100)),
}


def simulate(
    seats: int, loads: list[Json], minutes: int, seed: int, reuse: bool = False, **bronze: object
) -> Report:
    gold = {"priority": 100, "objective": {"wait": "0s", "percentile": 99}, "share": {"guaranteed": "30%"}}
    container = {"name": "app", "image": "app", "resources": {"requests": {"cpu": 1}}}
    template = {"spec": {"terminationGracePeriodSeconds": 1, "containers": [container]}}
    pool = {"template": template, "maxInstances": 1000, "classes": [{"name": "bronze"}, {"name": "gold"}]}
    if reuse:
        pool |= {"recycle": {"policy": "Reuse"}, "hooks": {"reset": {"path": "/reset"}}}
    manifests = Manifests()
    for kind, name, spec in (
        ("QoSClass", "gold", gold),
        ("QoSClass", "bronze", {"priority": 0, **bronze}),
        ("ServicePool", "pool", pool),
    ):
        manifests.add({"kind": kind, "metadata": {"name": name}, "spec": spec})
    scenario = {
        "nodes": {"count": 5, "allocatable": {"cpu": seats // 5}},
        "length": SKIP + 60 * minutes,
        "skip": SKIP,
        "loads": [{"pool": "pool", **load} for load in loads],
    }
    return Report.of(Play(manifests, Scenario.model_validate(scenario), seed).play())


def rate(seats: float, load: Json) -> str:
    """At which the load would keep this many seats busy."""
    hold = load["hold"]
    return f"{seats / (sum(hold) / 2 if isinstance(hold, list) else hold):f}/s"


def floods(names: list[str], minutes: int, seed: int) -> None:
    gold = {"qosClass": "gold", "hold": [GOLD_HOLD / 2, GOLD_HOLD * 1.5], "duration": 2 * GOLD_HOLD}
    gold["rate"] = rate(SEATS / 10, gold)
    for name in names:
        flood, terms = FLOODS.get(name, (None, {}))
        loads = [gold, flood | {"rate": rate(2 * SEATS, flood), "start": 120}] if flood else [gold]
        report = simulate(SEATS, loads, minutes, seed, **terms)
        figures, bronze = report.classes["gold"], report.classes.get("bronze")
        click.echo(
            f"flood {name:<18} gold p99 {figures.p99_wait_s:5.1f} s, {figures.attainment:.2%} of "
            f"{figures.requests} warm; {report.utilisation:.1%} leased"
            + (f"; {bronze.preempted} preempted" if bronze else "")
        )


def askers(names: list[str], minutes: int, seed: int) -> None:
    seats = 15  # odd, so that they have to take turns
    for name in names:
        eager, modest = ASKERS[name]
        loads = [
            eager | {"holder": "eager", "rate": rate(10 * seats, modest)},
            modest | {"holder": "modest", "rate": rate(seats, modest)},
        ]
        first, second = (load.instance_seconds for load in simulate(seats, loads, minutes, seed).loads)
        click.echo(f"tenants {name:<16} gap {abs(first - second) / min(first, second):.1%}")


@click.command(help=__doc__)
@click.argument("cases", nargs=-1, type=click.Choice(["none", *FLOODS, *ASKERS]))
@click.option("--minutes", type=click.IntRange(1), default=30, show_default=True, help="How long to score.")
@click.option("--seed", default=0, show_default=True)
def main(cases: tuple[str, ...], minutes: int, seed: int) -> None:
    chosen = cases or ("none", *FLOODS, *ASKERS)
    floods([name for name in chosen if name not in ASKERS], minutes, seed)
    askers([name for name in chosen if name in ASKERS], minutes, seed)


if __name__ == "__main__":
    main()

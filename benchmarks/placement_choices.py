"""What the performance model chooses as links and reads change, and what the other choices would take."""

from benchmarks.placement_search import Case
from servicepool.api import names
from servicepool.api.base import Json
from servicepool.api.placement import ZONE_LABEL, Performance
from servicepool.core.facts import Node
from servicepool.core.placement.matching import Match
from servicepool.core.steps import finish

NODES = {
    name: Node(name, {}, {ZONE_LABEL: name[:-1], names.SPEED_LABEL: speed})
    for site, speed in (("east", "1"), ("west", "2"))
    for name in (f"{site}{index}" for index in range(4))
}


def choose(sizes: range, profile: Json, link: Json, data: Json | None = None, site: str = "") -> Match:
    performance = Performance(
        profile={"compute": {"occupancy": 240}, **profile}, network={"betweenSites": link}
    )
    rooms = {name: 1 for name in NODES if name.startswith(site)}
    match = finish(Case(NODES, rooms, sizes, {}, performance, data).matching().best(sizes))
    assert match
    return match


def total(match: Match) -> float:
    return match.forecast.seconds(1) + match.forecast.staging


def main() -> None:
    talk = {"communication": {"roundTrips": 100}}
    for latency in ("1ms", "50ms"):
        best, everywhere = (choose(sizes, talk, {"latency": latency}) for sizes in (range(1, 9), range(8, 9)))
        print(f"{latency}: {' '.join(best.nodes)} in {total(best):.1f} s; all in {total(everywhere):.1f} s")
    for bandwidth, reads in (("10M", 4e9), ("100M", 1e9), ("100M", 20e9)):
        data = {"size": "1G", "sites": ["east"], "stage": {"name": "copy", "image": "copy"}}
        question = range(4, 5), {"io": {"bytes": reads}}, {"bandwidth": bandwidth}
        forced = {
            way: total(choose(*question, data | {"placement": way}, site))
            for way, site in (("Local", "east"), ("Remote", "west"), ("Staged", "west"))
        }
        chosen = {role.data for role in choose(*question, data).roles}
        print(
            f"{bandwidth}B/s, {reads / 1e9:g} GB read: {chosen};",
            *(f"{k} {v:.1f} s" for k, v in forced.items()),
        )


if __name__ == "__main__":
    main()

from servicepool.cli.calendar.picture import draw
from servicepool.cli.calendar.timeline import Window, timeline
from servicepool.client.calendar import CalendarEntry

START = 1_800_000_000
WINDOW = Window(START, START + 2400)


def entry(kind, name, **offsets):
    times = {field: START + offset for field, offset in offsets.items()}
    return CalendarEntry(kind=kind, name=name, pool="pool", state="Booked", **times)


ENTRIES = [
    entry("lease", "held", start=-500, end=600),
    entry("reservation", "workshop", since=1000, start=1200, end=9000),
    entry("claim", "unplanned", since=-10),
]


def test_bars_are_to_scale_and_cut_at_the_window():
    header, *rows = timeline(ENTRIES, WINDOW, width=0).splitlines()[:4]  # the narrowest has 24 columns
    bars = [row[header.index("|") :] for row in rows]
    assert bars == ["▓" * 6, " " * 10 + "··" + "█" * 12, "·" * 24]


def test_the_picture_names_every_entry(tmp_path):
    draw(ENTRIES, WINDOW, tmp_path / "calendar.svg")
    assert all(entry.name in (tmp_path / "calendar.svg").read_text() for entry in ENTRIES)

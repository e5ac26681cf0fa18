from servicepool.cli.top.screen import render
from servicepool.cli.top.snapshot import Pool, Queue, Snapshot

POOLS = [Pool(namespace="team", name=f"pool{n}", idle=n) for n in range(50)]
QUEUES = [Queue(namespace="team", pool="pool0", qos_class="gold", waiting=3)]


def test_a_small_screen_cuts_the_longest_table_and_says_so():
    snapshot = Snapshot(pools=POOLS, classes=None, queues=QUEUES)
    lines = render(snapshot, "team", height=20).splitlines()
    shown = sum(line.startswith("pool") for line in lines) - len(QUEUES)
    assert len(lines) <= 20 and shown >= 10 and f"and {50 - shown} more" in lines
    assert lines[-1].split()[:3] == ["pool0", "(gold)", "3"]
    assert "team/pool49" in render(snapshot, None)

"""A snapshot as tables."""

import time
from collections.abc import Iterator

from servicepool.api.pool import Tally, shape_name
from servicepool.cli.output import from_now, span, table
from servicepool.cli.top.snapshot import Pool, QoSClass, Queue, Snapshot

_Row = tuple[object, ...]
_POOLS = ("POOL", "IDLE", "WARMING", "LEASED", "RESERVED", "WAITING", "TARGET", "IN TIME", "STATE")
_CLASSES = ("CLASS", "PRIORITY", "IDLE", "LEASED", "WAITING", "USE", "GUARANTEED", "LIMIT", "IN TIME")
_QUEUES = ("QUEUE", "WAITING", "OLDEST CLAIM", "ITS START", "WHY")
_FRAME = 3  # lines around a table's rows: its header, the count of rows left out, and a gap


def render(snapshot: Snapshot, namespace: str | None, height: int | None = None) -> str:
    """Within a height, the longest tables are cut first."""
    qualified = namespace is None
    tables = [
        (_POOLS, [row for pool in snapshot.pools for row in _pool_rows(pool, qualified)], range(1, 8)),
        (_CLASSES, list(map(_class_row, snapshot.classes or ())), range(1, 9)),
        (_QUEUES, [_queue_row(queue, qualified) for queue in snapshot.queues], range(1, 3)),
    ]
    absences = (
        f"There are no pools in {namespace or 'any namespace'}.",
        "You may not list QoS classes." if snapshot.classes is None else "There are no QoS classes.",
        "No request waits.",
    )
    lengths = [len(rows) for _, rows, _ in tables]
    most = max(lengths)
    while height is not None and most > 1 and sum(min(n, most) + _FRAME for n in lengths) > height:
        most -= 1
    parts = []
    for (header, rows, figures), absence in zip(tables, absences, strict=True):
        more = f"\nand {len(rows) - most} more" if len(rows) > most else ""
        parts.append(table(header, rows[:most], figures) + more if rows else absence)
    return "\n\n".join(parts)


def _pool_rows(pool: Pool, qualified: bool) -> Iterator[_Row]:
    name = f"{pool.namespace}/{pool.name}" if qualified else pool.name
    state = next((entry.reason for entry in pool.conditions if entry.type == "Ready"), "No status")
    classed = [shape for shape in pool.shapes if shape.qos_class]
    attainment = pool.shapes[0].attainment if len(pool.shapes) == 1 else None
    yield name, *_counts(pool), _percent(attainment), state
    for shape in classed:
        size = shape_name(shape.qos_class or "", shape.ladder_step)
        yield f"  {size}", *_counts(shape), _percent(shape.attainment), ""


def _counts(tally: Tally) -> _Row:
    return tally.idle, tally.warming, tally.leased, tally.reserved, tally.waiting, tally.target


def _class_row(entry: QoSClass) -> _Row:
    shares = _percent(entry.use), entry.share.get("guaranteed"), entry.share.get("limit")
    counts = entry.idle, entry.leased, entry.waiting
    return entry.name, entry.priority, *counts, *shares, _percent(entry.attainment)


def _queue_row(queue: Queue, qualified: bool) -> _Row:
    name = f"{queue.namespace}/{queue.pool}" if qualified else queue.pool
    return (
        f"{name} ({queue.qos_class})" if queue.qos_class else name,
        queue.waiting,
        queue.since and span(max(time.time() - queue.since, 0)),
        queue.estimated_start and from_now(queue.estimated_start),
        queue.reason,
    )


def _percent(value: float | None) -> str | None:
    return None if value is None else f"{value:.1f}%"

"""What a run did, and what the checker found."""

from collections import Counter
from collections.abc import Iterable

from chaos.checker import KINDS, Violation, tenancies
from chaos.history import ANSWERED, History

_EXAMPLES = 5


def _tally(title: str, names: Iterable[str]) -> str:
    counts = Counter(names)
    return "\n".join(
        [f"{title}: {counts.total():,}", *(f"{n:>10,}  {name}" for name, n in counts.most_common())]
    )


def report(history: History, violations: list[Violation]) -> str:
    answered = [call for call in history.calls if call.outcome in ANSWERED]
    failed = [call for call in history.calls if call.outcome not in ANSWERED]
    leases = tenancies(history)
    parts = [
        _tally("Operations", (call.verb for call in answered)),
        _tally("By interface", (call.interface for call in answered)),
        _tally("By outcome", (f"{call.outcome} {call.detail}".strip() for call in answered)),
        _tally(
            "Calls that failed, and are not counted",
            (
                f"{c.verb}, {c.interface}: {c.detail[:150]}" if c.outcome == "error" else "no answer"
                for c in failed
            ),
        ),
        _tally("Leases", (lease.pool for lease in leases)),
        _tally("By ending", (lease.endings[0].reason if lease.endings else "not seen" for lease in leases)),
        _tally("Faults", (fault.kind for fault in history.faults)),
        f"Violations: {len(violations)}",
    ]
    for kind in KINDS:
        evidence = [violation.evidence for violation in violations if violation.kind == kind]
        parts += [f"{len(evidence):>10,}  {kind}", *(f"{'':14}{line}" for line in evidence[:_EXAMPLES])]
    return "\n".join(parts)

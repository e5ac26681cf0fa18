"""What a good group of nodes is, how fast a pool's work runs there, and where its data lies."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, WithJsonSchema

from servicepool.api import spelling
from servicepool.api.base import MAX_MEMBERS, Duration, Model, Name, Opaque, rules

MAX_EXPRESSION = 1024
MAX_RUNS = 64
ZONE_LABEL = "topology.kubernetes.io/zone"
_COUNT = r"([1-9][0-9]{0,2}|1000)"
_RANGE_HINT = "a range is written from the fewest to the most, as in 2-8"


def bounds(members: int | str) -> tuple[int, int]:
    fewest, _, most = str(members).partition("-")
    return int(fewest), int(most or fewest)


def _ascending(members: int | str) -> int | str:
    fewest, most = bounds(members)
    if not 1 <= fewest <= most <= MAX_MEMBERS:
        raise ValueError(f"must be from 1 to {MAX_MEMBERS}; {_RANGE_HINT}")
    return members


Members = Annotated[int, Field(ge=1, le=MAX_MEMBERS)]
MemberRange = Annotated[
    int | str,
    AfterValidator(_ascending),
    WithJsonSchema(
        {
            "x-kubernetes-int-or-string": True,
            "minimum": 1,
            "maximum": MAX_MEMBERS,
            "pattern": f"^{_COUNT}-{_COUNT}$",
        }
    ),
]
# Not for lists of ranges: the API server would take each for a string of any length, and refuse the cost.
RANGE_RULES = rules(
    (
        "type(self) == int || !self.matches('^[0-9]+-[0-9]+$')"
        " || int(self.split('-')[0]) <= int(self.split('-')[1])",
        _RANGE_HINT,
    )
)
Expression = Annotated[str, Field(min_length=1, max_length=MAX_EXPRESSION)]
LabelKey = Annotated[str, Field(max_length=317, pattern=r"^[A-Za-z0-9]([-A-Za-z0-9_./]*[A-Za-z0-9])?$")]
Site = Annotated[str, Field(max_length=63, pattern=r"^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$")]
Work = Annotated[float, Field(gt=0, le=1e15)]
Amount = Annotated[float, Field(ge=0, le=1e15)]
Bytes = Annotated[
    float,
    Field(ge=1, le=1e21),
    BeforeValidator(lambda value: spelling.parse_quantity(value) if isinstance(value, str) else value),
    WithJsonSchema({"x-kubernetes-int-or-string": True, "minimum": 1, "pattern": spelling.QUANTITY_PATTERN}),
]
DataPlacement = Literal["Local", "Remote", "Staged"]


class Placement(Model):
    members_per_node: Members | None = None
    """The most members of one instance that may share a node."""
    filter: Expression | None = None
    """CEL over `node`: whether a member may go there."""
    require: Expression | None = None
    """CEL over `nodes`, `members` and `predicted`: whether a whole group will do."""
    rank: Expression | None = None
    """CEL over the same: how good a group is. The highest wins, and then the one with fewer members."""
    within: LabelKey | None = None
    """A node label. All members go to nodes that have one and the same value of it."""
    weight: Expression | None = None
    """CEL over `node`: a member's share of the work is in proportion to this, and not to its speed."""
    site_label: LabelKey | None = None
    """The node label whose values name sites; topology.kubernetes.io/zone by default."""


class Compute(Model):
    occupancy: Amount = 0
    """Seconds that a unit of work takes on one whole CPU of speed 1."""
    stall: Amount = 0
    """Seconds for each unit of work that no hardware shortens."""


class Traffic(Model):
    bytes: Amount = 0
    """Its occupancy: these are divided by the link's bandwidth."""
    round_trips: Amount = 0
    """Its stall: these are multiplied by the link's latency."""


class Profile(Model):
    overhead: Amount = 0
    """Seconds for each run, whatever its size."""
    compute: Compute = Compute()
    """For each unit of work."""
    io: Traffic = Traffic()
    """For each unit of work, between a member and the data."""
    communication: Traffic = Traffic()
    """For each run and each member after the first, over the group's slowest link."""


class Link(Model):
    latency: Duration | None = None
    """The time of a round trip."""
    bandwidth: Bytes | None = None
    """Bytes a second, such as 100Mi."""


class SiteLink(Link):
    sites: tuple[Site, ...] = Field(min_length=2, max_length=2)
    """Its two ends, in either order."""


class Network(Model):
    within_site: Link = Link()
    """0.2ms and 1G by default."""
    between_sites: Link = Link()
    """Like withinSite by default."""
    links: tuple[SiteLink, ...] = Field((), max_length=256)
    """Pairs of sites that differ from betweenSites."""


class Performance(Model):
    typical_work: Work = 1
    """The size of a usual run, in the pool's own unit. Warm instances are placed for it."""
    profile: Profile | None = None
    """What a run costs."""
    learn: bool | None = None
    """Whether to fit the profile to the runs that holders report. By default, only if none is declared."""
    network: Network = Network()
    """The links between nodes. A node's own labels can make its links slower."""
    ladder: tuple[Members, ...] = Field((), max_length=16)
    """The sizes that a class with a responseTime has between its range's ends; powers of two by default."""

    @property
    def learns(self) -> bool:
        return self.profile is None if self.learn is None else self.learn


_Container = Annotated[
    Opaque,
    WithJsonSchema(
        {
            "type": "object",
            "x-kubernetes-preserve-unknown-fields": True,
            "required": ["name", "image"],
            "properties": {"name": {"type": "string"}, "image": {"type": "string"}},
        }
    ),
]


class DataSet(Model):
    model_config = ConfigDict(
        json_schema_extra=rules(
            ("self.placement != 'Staged' || has(self.stage)", "placement Staged requires stage")
        )
    )
    size: Bytes
    """In bytes, such as 20Gi."""
    sites: tuple[Site, ...] = Field(min_length=1, max_length=64)
    """The sites that hold it. They need not have nodes."""
    stage: _Container | None = None
    """An init container that copies it into one of the template's volumes. Without one it is never staged."""
    placement: Literal["Auto", "Local", "Remote", "Staged"] = "Auto"
    """Auto takes the quickest. Local keeps to its sites. Remote and Staged are for members elsewhere."""
    expected_runs: int = Field(1, ge=1, le=1_000_000_000)
    """How many runs an instance serves, and so share the time that staging takes."""


class Run(Model):
    """What a holder reports."""

    model_config = ConfigDict(extra="forbid")
    work: Work
    """Its size, in the pool's own unit."""
    seconds: float = Field(ge=1e-6, le=1e9)
    """How long it took."""


class PerformanceStatus(Model):
    profile: Profile | None = None
    """The one in use. Absent until one is declared, or a run is reported."""
    runs: int = 0
    """How many reported runs it was fitted to."""
    error: float | None = None
    """Its mean error on those runs, as a percentage."""


class CandidateMember(Model):
    node: str
    weight: float
    data: DataPlacement | None = None


class Candidate(Model):
    members: tuple[CandidateMember, ...]
    """In order of rank."""
    chosen: bool = False
    rank: float | None = None
    """The value of placement.rank."""
    predicted_seconds: float | None = None
    """For one run. Absent without a profile."""
    staging_seconds: float | None = None
    """Before the instance is ready."""


class Loss(Model):
    reason: str
    count: int
    nodes: tuple[str, ...]
    """The first 20."""


class Explanation(Model):
    qos_class: Name | None = None
    work: float | None = None
    """What the times are predicted for."""
    verdict: str
    candidates: tuple[Candidate, ...] = ()
    losses: tuple[Loss, ...] = ()
    """Why the other nodes lost."""

"""How long work takes: on an instance, at each size of a class's ladder, and as holders report it."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from math import inf

from pydantic import ValidationError

from servicepool.api import kinds
from servicepool.api.http import Problem, problem
from servicepool.api.placement import Run
from servicepool.api.pool import PoolSpec
from servicepool.api.record import RecordSpec, RunRecord
from servicepool.core.effects import Answer
from servicepool.core.events import Report
from servicepool.core.facts import Node
from servicepool.core.leasing.leases import endpoints
from servicepool.core.leasing.seating import outlooks, vacancies
from servicepool.core.leasing.state.entities import Instance, Pool, Shape
from servicepool.core.leasing.state.world import World
from servicepool.core.placement.learning import Experience
from servicepool.core.placement.mapper import Role
from servicepool.core.placement.performance import Forecast, Model

_REFIT_AFTER = 0.5  # a burst of reports shares one fit
_PENDING = problem("Unavailable", "The pool's sizes are being worked out.")


def follow_spec(pool: Pool, spec: PoolSpec, record: RecordSpec | None) -> None:
    before = pool.experience
    if spec.performance is None:
        pool.experience = None
    elif before is None or before.spec != spec.performance:
        pool.experience = Experience(
            spec.performance, before.runs if before else (record and record.runs) or ()
        )
    if pool.experience is not before:
        for matcher in (matcher for shape in pool.shapes.values() for matcher in shape.matchers.values()):
            matcher.surveyed_at = -inf


def seconds_on(world: World, instance: Instance, work: float) -> float | None:
    """None if the pool has no profile yet."""
    pool = instance.shape.pool
    if not (pool and pool.experience and pool.experience.costs) or not (seated := _seated(world, instance)):
        return None
    return _forecast(*seated).seconds(work)


def _seated(world: World, instance: Instance) -> tuple[Model, list[Node], list[Role]] | None:
    shape, pods = instance.shape, [pod for _, pod in sorted(instance.pods.items())]
    known = (instance.recipe, shape.serving, shape.recipe)
    recipe = next((each for each in known if each and each.revision == instance.spec.revision), None)
    nodes = [node for pod in pods if (node := world.fleet.nodes.get(pod.node or ""))]
    if recipe is None or len(nodes) != instance.spec.members:
        return None
    return (
        vacancies.model_of(shape, recipe),
        nodes,
        [Role(pod.weight or 1 / len(pods), pod.data) for pod in pods],
    )


def _forecast(model: Model, nodes: Sequence[Node], roles: Sequence[Role]) -> Forecast:
    staged = any(role.data == "Staged" for role in roles)
    return model.forecast_with(
        model.stations(nodes), "Staged" if staged else "Remote", [role.weight for role in roles]
    )


def response_time(shape: Shape) -> float | None:
    classes = shape.pool.spec.classes if shape.pool and shape.pool.spec and shape.pool.experience else ()
    return next((entry.response_time for entry in classes if entry.name == shape.qos_class), None)


def ladder(shape: Shape) -> list[Shape]:
    """The class's sizes that it may use, the smallest first."""
    shapes = shape.pool.shapes.values() if shape.pool else ()
    steps = (s for s in shapes if s.qos_class == shape.qos_class and s.sizer and not s.barred)
    return sorted(steps, key=lambda step: step.step or 0)


def shape_for_work(world: World, shape: Shape, work: float) -> Shape | Problem:
    """The fewest members that meet the class's responseTime."""
    if (limit := response_time(shape)) is None:
        return shape
    assert shape.pool and shape.pool.experience
    if isinstance(options := _options(world, shape), Problem):
        return options
    if shape.pool.experience.costs is None:
        return options[-1][0]
    times = [(forecast.seconds(work), step) for step, forecast in options]
    for best, step in times:
        # The instance that would be granted may be on slower nodes than the best.
        warm = [seconds_on(world, instance, work) for instance in islice(step.instances["idle"], 1)]
        if max(filter(None, warm), default=best) <= limit:
            return step
    best, step = min(times, key=lambda entry: entry[0])
    if best <= limit or not shape.pool.experience.is_sure:
        return step
    members = step.usable.blueprint.members if step.usable else 0
    detail = (
        f"work {work:g} would take {best:.3g}s at best, on {members} members, and the responseTime of class "
        f"{shape.qos_class} is {limit:g}s. Ask for less work, or for another class."
    )
    return problem("Refused", detail, field="work", reason="TooSlow", best_seconds=float(f"{best:.4g}"))


def _options(world: World, shape: Shape) -> list[tuple[Shape, Forecast]] | Problem:
    """Each size that the nodes can hold, on its best group."""
    trouble = shape.pool.trouble if shape.pool else None
    steps = [(step, step.usable) for step in ladder(shape) if step.usable or not trouble]
    real, imagined = [], []
    for step, recipe in steps:
        matcher = vacancies.matcher_of(step, recipe) if recipe else None
        if matcher is None or (outlook := outlooks.of(world, step, matcher)) is None:
            return _PENDING
        model = vacancies.model_of(step, matcher.recipe)
        if outlook.nodes:
            real.append((step, _forecast(model, outlook.nodes, outlook.roles)))
        elif not real:  # with no nodes at all, a request waits for an autoscaler to add ordinary ones
            nodes = [Node(str(rank), {}) for rank in range(matcher.recipe.blueprint.members)]
            imagined.append((step, model.forecast(model.stations(nodes))))
    return real or imagined or (problem("Unavailable", trouble.message) if trouble else _PENDING)


def report(world: World, event: Report) -> None:
    if instance := endpoints.leased_instance(world, event.namespace, event.lease_id):
        _learn(world, instance, event.run)
    answer = (
        endpoints.held(instance) if instance else endpoints.lease_over(world, event.namespace, event.lease_id)
    )
    world.effects.append(Answer(event.ticket, answer))


def report_by_annotation(world: World, instance: Instance, text: str) -> None:
    with suppress(ValidationError):
        _learn(
            world, instance, Run.model_validate(dict(zip(("work", "seconds"), text.split(), strict=False)))
        )


def _learn(world: World, instance: Instance, run: Run) -> None:
    pool = instance.shape.pool
    if pool and pool.experience and pool.experience.spec.learns and (seated := _seated(world, instance)):
        model, nodes, _ = seated
        terms = model.terms(model.stations(nodes), _forecast(*seated), run.work)
        seconds = instance.visit.running(run.seconds) if instance.visit else run.seconds
        pool.experience.runs.append(RunRecord(seconds=max(seconds, 1e-6), terms=terms))
        pool.unfitted = True
        world.timers.set(pool, world.now + _REFIT_AFTER)


def refit(world: World, pool: Pool) -> None:
    if pool.unfitted and pool.experience:
        pool.unfitted = False
        pool.experience.refit()
        world.publish(kinds.POOL, pool.key)

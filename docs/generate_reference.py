"""Prints reference.md, from the CRDs that the models give and from the commands."""

import inspect
import json
from collections.abc import Iterable, Iterator

import click

from servicepool.api import kinds
from servicepool.api.base import RULES, Json
from servicepool.api.crds import definitions
from servicepool.api.spelling import DURATION_HINT, QUANTITY_PATTERN
from servicepool.cli.main import command as servicepool
from servicepool.cli.options import shared_options

INTRODUCTION = """\
<!-- Written by `make generate`. Edit the models' docstrings and the commands' help, not this file. -->

# Reference

Every field of the kinds in `servicepool.io/v1alpha1`, as `kubectl explain` gives them, and every
[command](#commands). The [lease API](lease-api.md) describes itself at `/openapi.json`."""
SUMMARISED = ("template", "leaderTemplate", "conditions")


def table(header: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    lines = [" | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in row) for row in rows]
    top = f"| {' | '.join(header)} |\n|{'---|' * len(header)}"
    return "\n".join([top, *(f"| {line} |" for line in lines)]) if lines else ""


def rules_of(schema: Json) -> list[str]:
    return [rule["message"] for rule in schema.get(RULES, ())]


def type_of(schema: Json) -> str:
    if "enum" in schema:
        return ", ".join(f"`{value}`" for value in schema["enum"])
    if DURATION_HINT in rules_of(schema):
        return "duration"
    if schema.get("format") == "date-time":
        return "time"
    if schema.get("pattern") == QUANTITY_PATTERN:
        return "quantity"
    if "items" in schema:
        most = f" (up to {schema['maxItems']:,})" if "maxItems" in schema else ""
        return f"list{most} of {type_of(schema['items'])}"
    if "additionalProperties" in schema:
        return f"map of {type_of(schema['additionalProperties'])}"
    return f"{schema.get('type', 'integer or string')}{range_of(schema)}"


def range_of(schema: Json) -> str:
    lowest = "above" if schema.get("exclusiveMinimum") else "from"
    highest = "to under" if schema.get("exclusiveMaximum") else "to"
    bounds = ((lowest, schema.get("minimum")), (highest, schema.get("maximum")))
    return "".join(f" {word} {bound:,.10g}" for word, bound in bounds if bound is not None)


def default_of(schema: Json) -> str:
    default = schema.get("default", "")
    return "" if default == "" else f"`{default if isinstance(default, str) else json.dumps(default)}`"


def fields(kind: str, parent: Json, path: str, described: dict[str, str]) -> Iterator[tuple[str, ...]]:
    """An object that an earlier row has `described` is only referred to."""
    for name, schema in parent["properties"].items():
        inner, field = schema.get("items", schema), f"{path}.{name}"
        default = "Required" if name in parent.get("required", ()) else default_of(schema)
        meaning = schema.get("description", "")
        children: Iterable[tuple[str, ...]] = ()
        if "properties" in inner and name not in SUMMARISED:
            meaning += "".join(f" Rule: {rule}." for rule in rules_of(inner))
            here = f"[{kind}](#{kind.lower()}) `{field}`"
            if (first := described.setdefault(json.dumps(inner["properties"]), here)) == here:
                children = fields(kind, inner, f"{field}[]" if "items" in schema else field, described)
            else:
                meaning += f" As {first}."
        yield f"`{field.partition('.')[2]}`", type_of(schema), default, meaning
        yield from children


def kind_sections() -> Iterator[str]:
    described: dict[str, str] = {}
    for crd in definitions(fully_typed=True):
        names, schema = crd["spec"]["names"], crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
        kind, parts = names["kind"], schema["properties"]
        yield f"## {kind}"
        short = "".join(f" Short name: `{name}`." for name in names.get("shortNames", ()))
        scope = "Cluster-scoped" if crd["spec"]["scope"] == "Cluster" else "Namespaced"
        yield f"{schema['description']} {scope}.{short}"
        if kind == kinds.RECORD.name:
            continue  # only the operator reads it
        yield table(
            ("Under `spec`", "Type", "Default", "Meaning"), fields(kind, parts["spec"], "spec", described)
        )
        yield "\n".join(f"- Rule: {rule}." for rule in rules_of(schema) + rules_of(parts["spec"]))
        rows = fields(kind, parts["status"], "status", described)
        yield table(("Under `status`", "Type", "Meaning"), ((row[0], row[1], row[3]) for row in rows))


def option_table(options: Iterable[click.Parameter], context: click.Context) -> str:
    records = (option.get_help_record(context) for option in options if isinstance(option, click.Option))
    return table(("Option", "Meaning"), ((f"`{flags}`", text) for flags, text in filter(None, records)))


def paragraphs(text: str | None) -> Iterator[str]:
    for paragraph in inspect.cleandoc(text or "").split("\n\n"):
        # click's mark for a paragraph that must not be rewrapped.
        yield f"```text{paragraph[1:]}\n```" if paragraph.startswith("\b") else paragraph


def command_sections(group: click.Group, parent: click.Context) -> Iterator[str]:
    shared = {option.help for option in shared_options()}
    for name in group.list_commands(parent):
        command = group.resolve_command(parent, [name])[1]
        assert command
        context = click.Context(command, parent, name, **command.context_settings)
        if isinstance(command, click.Group):
            yield from command_sections(command, context)
            continue
        yield f"### {context.command_path}"
        yield f"`{' '.join([context.command_path, *command.collect_usage_pieces(context)])}`"
        yield from paragraphs(command.help)
        yield from paragraphs(command.epilog)
        yield option_table((p for p in command.params if getattr(p, "help", None) not in shared), context)


def sections() -> Iterator[str]:
    yield INTRODUCTION
    yield from kind_sections()
    yield "## Commands"
    yield "Every command takes these, before or after its name."
    with click.Context(servicepool, info_name="servicepool") as root:
        yield option_table(shared_options(), root)
        yield from command_sections(servicepool, root)


if __name__ == "__main__":
    click.echo("\n\n".join(filter(None, sections())).encode())

"""Commands that the pages show must exist as shown. tests/e2e/test_docs.py runs those marked `run`."""

import ast
import re
import shlex
import subprocess
from importlib.util import find_spec
from itertools import takewhile

import click
import pytest

from harness.layout import REPOSITORY
from servicepool.cli.main import command as servicepool
from tests.docs.pages import PAGES

TARGETS = re.findall(r"^([\w-]+):(?!=)", (REPOSITORY / "Makefile").read_text(), re.MULTILINE)
DIRECTORIES = {path.name for path in REPOSITORY.iterdir() if path.is_dir() and path.name[0] != "."}
PLACEHOLDER = re.compile(r"\$|\b[A-Z]{2,}\b|\b[NX]\b|\.\.\.|[*{<\[]")


def scripts(page):
    for block in page.blocks("sh", "console"):
        text = block.text.replace("\\\n", " ")
        yield text if block.language == "sh" else "\n".join(re.findall(r"^\$ (.*)", text, re.MULTILINE))


def commands(text):
    """The words of each simple command."""
    for line in text.splitlines():
        lexer = shlex.shlex(line, posix=True, punctuation_chars="();|&>")
        lexer.whitespace_split = True
        try:
            words = list(lexer)
        except ValueError:  # a quotation that goes on in the next line
            continue
        while words:
            if command := list(takewhile(lambda word: word.strip("();|&>"), words)):
                yield command
            words = words[len(command) + 1 :]


def parse(command, words, parent=None):
    """Raises for an unknown command or option, or a bad value. Files and placeholders may be anything."""
    context = click.Context(command, parent)
    values, rest, _ = command.make_parser(context).parse_args(words)
    for parameter in command.params:
        value = values.get(parameter.name)
        is_literal = isinstance(value, str) and not PLACEHOLDER.search(value)
        if is_literal and not isinstance(parameter.type, click.Path | click.File):
            parameter.type_cast_value(context, value)
    if isinstance(command, click.Group) and rest and not PLACEHOLDER.search(rest[0]):
        with context:
            _, subcommand, rest = command.resolve_command(context, rest)
        parse(subcommand, rest, context)


def check(words):
    match words:
        case ["servicepool" | ".venv/bin/servicepool", *rest] | ["kubectl", "servicepool", *rest]:
            try:
                parse(servicepool, rest)
            except click.BadOptionUsage as error:
                if error.option_name != rest[-1]:  # a sentence may name an option without its value
                    raise
        case ["make", target, *_] if not PLACEHOLDER.search(target):
            assert target in TARGETS
        case ["python" | ".venv/bin/python", "-m", module, *_] if not PLACEHOLDER.search(module):
            assert find_spec(module), f"there is no module {module}"
    for word in words:
        directory, _, rest = word.partition("/")
        if rest and directory in DIRECTORIES and not PLACEHOLDER.search(word):
            assert (REPOSITORY / word).exists(), f"there is no {word}"


@pytest.mark.parametrize("page", PAGES, ids=str)
def test_commands_options_and_files_exist(page):
    for script in scripts(page):
        subprocess.run(["bash", "-n"], input=script, text=True, check=True)
    for text in [*scripts(page), *(code.content for code in page.inline("code_inline"))]:
        for words in commands(text):
            check(words)


@pytest.mark.parametrize("block", [b for page in PAGES for b in page.blocks("python")], ids=lambda b: b.place)
def test_python_compiles(block):
    compile(block.text, block.place, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)


@pytest.mark.parametrize(
    "line",
    [
        "id=$(servicepool aquire calculator)",
        "servicepool simulate pool trace.csv --warmpu 5s",
        "true && kubectl servicepool acquire calculator --duration soon",
        "make tests",
        "python -m benchmarks.none",
        "kubectl apply -f examples/calculator/none.yaml",
    ],
)
def test_a_mistake_is_found(line):
    with pytest.raises((AssertionError, click.UsageError)):
        for words in commands(line):
            check(words)

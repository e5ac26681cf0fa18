"""Reads an expression's tokens: for the limits that the CEL library lacks, and for what it looks at."""

import re
from typing import NamedTuple

from servicepool.api.placement import MAX_EXPRESSION

MAX_NESTING = 16
MAX_LOOP_NESTING = 2
MAX_GROWTH = 16
MAX_COST = 50_000
_LOOPS = frozenset({"all", "exists", "exists_one", "filter", "map"})
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_TOKEN = re.compile(
    r"""//[^\n]*
    | [bB]?[rR](?:\"\"\".*?\"\"\" | '''.*?''' | "[^"\n]*" | '[^'\n]*')
    | [bB]?(?:\"\"\"(?:\\.|[^\\])*?\"\"\" | '''(?:\\.|[^\\])*?''' | "(?:\\.|[^\\"\n])*" | '(?:\\.|[^\\'\n])*')
    | \w+ | \S""",
    re.VERBOSE | re.DOTALL,
)
_PLAIN_STRING = re.compile(r"""(["'])([-\w./]*)\1""")


class ExpressionError(ValueError):
    pass


class Loop(NamedTuple):
    """A macro such as `nodes.map(n, n.speed)`, by the positions of its tokens."""

    name: int
    end: int
    variable: str
    over_nodes: bool


class Syntax:
    def __init__(self, text: str) -> None:
        if len(text) > MAX_EXPRESSION:
            raise ExpressionError(f"it has {len(text)} characters, and the most is {MAX_EXPRESSION}")
        self.text = text
        found = [token for token in _TOKEN.finditer(text) if not token[0].startswith("//")]
        self.tokens, self._offsets = [token[0] for token in found], [token.start() for token in found]
        self.loops = self._find_loops()
        self._depths = [sum(loop.name < i < loop.end for loop in self.loops) for i in range(len(found))]
        self._longest_list = self._find_longest_list()
        self._check()

    def error(self, index: int, complaint: str) -> ExpressionError:
        before = self.text[: self._offsets[index]]
        line, column = before.count("\n") + 1, len(before) - before.rfind("\n")
        return ExpressionError(f"line {line}, column {column}: {complaint}")

    def at(self, index: int) -> str:
        return self.tokens[index] if 0 <= index < len(self.tokens) else ""

    def _find_loops(self) -> list[Loop]:
        loops, opened = [], list[int]()
        for index, token in enumerate(self.tokens):
            if token in _CLOSERS:
                opened.append(index)
                if len(opened) > MAX_NESTING:
                    raise self.error(index, f"brackets may be nested {MAX_NESTING} deep at most")
            elif token in _CLOSERS.values() and opened:
                name = opened.pop() - 1
                if self.at(name) in _LOOPS and self.at(name - 1) == ".":
                    over_nodes = self.at(name - 2) == "nodes" and self.at(name - 3) != "."
                    loops.append(Loop(name, index, self.at(name + 2), over_nodes))
        return loops

    def _find_longest_list(self) -> int:
        longest, lengths = 1, [1]
        for token in self.tokens:
            if token in _CLOSERS:
                lengths.append(1)
            elif token in _CLOSERS.values() and len(lengths) > 1:
                length = lengths.pop()
                longest = longest if token == ")" else max(longest, length)
            lengths[-1] += token == ","
        return longest

    def _check(self) -> None:
        growth = 1
        for loop in self.loops:
            if self._depths[loop.name] >= MAX_LOOP_NESTING:
                raise self.error(loop.name, f"loops may be nested {MAX_LOOP_NESTING} deep at most")
            if loop.variable == "nodes" or not loop.variable.isidentifier():
                raise self.error(loop.name, "this loop needs a plain name of its own for its variable")
            # A chain such as .map(x, x + x).map(x, x + x) doubles its values with each link.
            if self.tokens[loop.name] == "map" and not loop.over_nodes:
                growth *= max(self.tokens[loop.name + 3 : loop.end].count(loop.variable), 1)
            if growth > MAX_GROWTH:
                raise self.error(loop.name, f"chained maps may repeat a value {MAX_GROWTH} times at most")
        for index, token in enumerate(self.tokens):
            if token == "matches" and self.at(index + 1) == "(":
                raise self.error(index, "matches is not offered; use startsWith, endsWith or contains")

    def cost(self, nodes: int) -> int:
        """Each token counts once for each turn of the loops around it."""
        cost = len(self.tokens)
        for loop in self.loops:
            outer = max(nodes, self._longest_list) if self._depths[loop.name] else 1
            turns = nodes if loop.over_nodes else max(nodes, self._longest_list)
            cost += (loop.end - loop.name) * turns * outer
        return cost

    def fields_of(self, variable: str) -> list[int]:
        """Where a field of the variable is selected."""
        return [
            index + 2
            for index, token in enumerate(self.tokens)
            if token == variable and self.at(index - 1) != "." and self.at(index + 1) == "."
            if self.at(index + 3) != "("
        ]

    def words(self) -> set[str]:
        """Names and plain strings."""
        return {found[2] if (found := _PLAIN_STRING.fullmatch(token)) else token for token in self.tokens}

    def names_its_labels(self) -> bool:
        """Whether each label that it reads is among its words."""
        return all(
            self.at(index + 1) == "[" and self.at(index + 3) == "]" and self._is_plain(index + 2)
            if self.at(index - 3) != "in"
            else self._is_plain(index - 4) and self.at(index - 5) != "+"
            for index, token in enumerate(self.tokens)
            if "labels" in token
        )

    def _is_plain(self, index: int) -> bool:
        return _PLAIN_STRING.fullmatch(self.at(index)) is not None

    def node_terms(self) -> list[str]:
        """For each loop over `nodes` that judges them one by one, an expression that lists the results."""
        terms = []
        for loop in self.loops:
            body = self.tokens[loop.name + 4 : loop.end]
            if loop.over_nodes and not self._depths[loop.name] and "nodes" not in body:
                source = self.text[self._offsets[loop.name + 4] : self._offsets[loop.end]]
                terms.append(f"nodes.map({loop.variable}, {source})")
        return terms

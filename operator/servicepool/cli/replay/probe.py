"""The request with which `replay` checks that each holder finds a fresh instance."""

import json
import re
from typing import NamedTuple, Self

import click
import httpx


class Probe(NamedTuple):
    method: str
    path: str
    body: str
    expected: str | None

    @classmethod
    def parse(cls, request: str, expected: str | None) -> Self:
        found = re.fullmatch(r"\s*([A-Za-z]+)\s+(/[!-~]*)(?:\s+(.*?))?\s*", request, re.DOTALL)
        if not found:
            example = """'POST /add {"value":1}'"""
            raise click.BadParameter(f"must be METHOD /PATH [BODY], such as {example}", param_hint="--check")
        return cls(found[1].upper(), found[2], found[3] or "", expected)

    async def fault(self, http: httpx.AsyncClient) -> str | None:
        """What is wrong with the instance's answer, if anything is."""
        headers = {"Content-Type": "application/json"} if _read(self.body) is not self.body else {}
        try:
            response = await http.request(self.method, self.path, content=self.body, headers=headers)
        except httpx.HTTPError as error:
            return f"no answer: {error or type(error).__name__}"
        if response.is_success and self.accepts(response.text):
            return None
        return f"answered {response.status_code} {response.text[:200]}"

    def accepts(self, answer: str) -> bool:
        return self.expected is None or _read(answer.strip()) == _read(self.expected.strip())


def _read(text: str) -> object:
    try:
        return json.loads(text)
    except ValueError:
        return text

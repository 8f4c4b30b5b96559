"""Rules that are Python functions."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import nullcontext
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._connection import Connection


class Candidate(SimpleNamespace):
    """Two mentions in a sentence. The attributes are the variables of `CREATE RULE`, with ids in place of nodes."""

    source_id: Any
    target_id: Any
    text: str
    before: str
    between: str
    after: str
    source_mention: str
    target_mention: str
    masked: str
    distance: int
    source_first: bool
    mentions: list[str]
    pos: list[str] | None
    dependency_path: str | None


Rule = Callable[[Candidate], bool | int | None]

VERSION_BYTES = 8

# True and False are equal to 1 and 0.
VOTE_BY_RETURN_VALUE: dict[object, bool | None] = {1: True, 0: False, -1: None, None: None}


class RuleApplier:
    """Applies a rule to the candidates of one batch."""

    def __init__(self, name: str, function: Rule) -> None:
        self.name, self.function = name, function

    def __call__(self, candidates: list[dict[str, Any]]) -> list[bool | None]:
        return [self.convert_vote(self.function(Candidate(**fields))) for fields in candidates]

    def convert_vote(self, vote: object) -> bool | None:
        try:
            return VOTE_BY_RETURN_VALUE[vote]
        except (KeyError, TypeError):
            raise TypeError(f"the rule `{self.name}` returned {vote!r}. Return True, False or None") from None


def get_rule_name(function: Rule) -> str:
    # Snorkel's labelling functions have a `name`.
    name = getattr(function, "name", None) or getattr(function, "__name__", None)
    if not callable(function) or not isinstance(name, str) or name == "<lambda>":
        raise TypeError("a rule must be a function with a name. Pass `name=` to set one")
    return name


def quote_identifier(name: str) -> str:
    """Returns `name` as a backtick-quoted identifier."""
    return "`" + name.replace("`", "``") + "`"


def declare_rules(connection: Connection, extractor: str, name: str) -> None:
    """Creates one rule per vote. The function gets a random version, which invalidates its cached votes."""
    literal = f"{extractor}.{name}".replace("\\", "\\\\").replace("'", "\\'")
    call = f"rule_function('{literal}', '{os.urandom(VERSION_BYTES).hex()}')"
    with nullcontext() if connection.in_transaction else connection.transaction():
        for vote in ["true", "false"]:
            rule = f"{quote_identifier(extractor)}.{quote_identifier(f'{name}_{vote}')}"
            connection.execute(f"CREATE OR REPLACE RULE {rule} VOTE {vote} WHEN {call} = {vote}")

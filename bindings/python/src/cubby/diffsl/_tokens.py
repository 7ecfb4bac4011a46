"""Splits DiffSL source into tokens, and finds the line and the column of one."""

import itertools
import re

from ._errors import DiffSLError, Invalid

MAX_SOURCE_LENGTH = 1 << 21

# Any character that fits nothing else is a token too, which the parser rejects in its turn.
_TOKEN = re.compile(
    r"""
      [A-Za-z][A-Za-z0-9]* (?: _[A-Za-z][A-Za-z0-9]* )?
    | (?: [0-9]+ (?: \.(?!\.) [0-9]* )? | \.[0-9]+ ) (?: [eE][-+]?[0-9]+ )?
    | \.\.
    | /\* .*
    | [^\s\ufeff]
    """,
    re.VERBOSE | re.DOTALL,
)
_COMMENT = re.compile(r"// [^\n]* | /\* .*? (?: \*/ | (\Z) )", re.VERBOSE | re.DOTALL)


class Source:
    """`tokens` are plain strings, since a position is needed only for an error."""

    def __init__(self, text: str) -> None:
        if not isinstance(text, str):
            raise TypeError(f"source must be DiffSL text, not {type(text).__name__}")
        if len(text) > MAX_SOURCE_LENGTH:
            raise DiffSLError(f"the source has more than {MAX_SOURCE_LENGTH} characters", 1, 1)
        self._text = re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))
        self._code = _COMMENT.sub(_blank, self._text)
        self.tokens: list[str] = _TOKEN.findall(self._code)

    def error(self, fault: Invalid) -> DiffSLError:
        token = next(itertools.islice(_TOKEN.finditer(self._code), fault.at, None), None)
        before = self._text[: token.start()] if token and fault.at is not None else ""
        return DiffSLError(fault.reason, before.count("\n") + 1, len(before) - before.rfind("\n"))


def _blank(comment: re.Match[str]) -> str:
    """Spaces, which keep the tokens in their places. A comment with no end stays, as a token."""
    return " " * len(comment[0]) if comment[1] is None else comment[0]

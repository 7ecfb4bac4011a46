"""DiffSL's grammar, and errors that point into the source."""

import functools
import re
from collections.abc import Iterator
from contextlib import contextmanager

from lark import Lark, ParseTree, Token, UnexpectedCharacters, UnexpectedToken

MAX_SOURCE_LENGTH = 1 << 21

_GRAMMAR = r"""
start: tensor*
tensor: NAME "{" element ("," element)* ","? "}"
element: [PLACE] [NAME "="] sum

?sum: product (SIGN product)*
?product: signed (TIMES signed)*
?signed: SIGN signed -> sign | atom
?atom: NUMBER -> number
     | NAME -> name
     | NAME "(" sum ("," sum)* ")" -> call
     | NAME "[" sum [_RANGE sum] "]" -> slice
     | "(" sum ")"

// Only the colon after it tells "(1):" from "(1)", so a place is one token.
PLACE.2: /\([0-9\s,:.]*\)\s*:(?![^\[\]{},]*\])/
NAME: /[A-Za-z][A-Za-z0-9]*(_[A-Za-z][A-Za-z0-9]*)?/
NUMBER: /([0-9]+(\.(?!\.)[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?/
SIGN: /[-+]/
TIMES: /[*%]|\/(?![*\/])/
_RANGE: ":" | ".."

%ignore /[\s\ufeff]+/
%ignore /\/\/[^\n]*/
%ignore /\/\*[\s\S]*?\*\//
"""

_ADVICE = {
    "^": "; write pow(x, y) for a power",
    "#": "; a comment starts with //",
    "_": "; a name has only letters and digits, and then its subscripts",
    "/": "; a comment may lack its */",
    "\u2212": "; a minus sign is typed as -",
}


class DiffSLError(ValueError):
    """A fault in DiffSL source, or something there that cubby does not support."""

    def __init__(self, reason: str, line: int, column: int) -> None:
        super().__init__(reason, line, column)
        self.reason, self.line, self.column = reason, line, column

    def __str__(self) -> str:
        return f"line {self.line}, column {self.column}: {self.reason}"


class Invalid(Exception):
    """An error to which the enclosing `located` adds the line and the column."""


@contextmanager
def located(part: ParseTree | Token) -> Iterator[None]:
    try:
        yield
    except (Invalid, RecursionError) as fault:
        reason = str(fault) if isinstance(fault, Invalid) else "this is nested too deeply"
        place = part if isinstance(part, Token) else part.meta
        raise DiffSLError(reason, place.line or 1, place.column or 1) from None


@functools.cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, parser="lalr", propagate_positions=True)


def parse(source: str) -> ParseTree:
    if not isinstance(source, str):
        raise TypeError(f"source must be DiffSL text, not {type(source).__name__}")
    if len(source) > MAX_SOURCE_LENGTH:
        raise DiffSLError(f"the source has more than {MAX_SOURCE_LENGTH} characters", 1, 1)
    try:
        return _parser().parse(re.sub(r"\r\n?", "\n", source))
    except UnexpectedCharacters as fault:
        reason = f"{fault.char!r} is not expected{_ADVICE.get(fault.char, '')}"
        raise DiffSLError(reason, fault.line, fault.column) from None
    except UnexpectedToken as fault:
        reason = f"{str(fault.token)!r} is not expected"
        if fault.token.type == "$END":
            reason = "the source ends in the middle of a tensor"
        elif fault.token == "=" and "LBRACE" in fault.expected:
            reason += "; a tensor, the inputs too, is written as in_i { a = 1, b = 2 }"
        raise DiffSLError(reason, fault.line, fault.column) from None

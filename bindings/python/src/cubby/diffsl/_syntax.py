"""DiffSL's grammar, as a recursive-descent parser. A node's `at` is the number of its token.

source     = tensor*
tensor     = NAME "{" element ("," element)* [","] "}"
element    = ["(" range ("," range)* ")" ":"] [NAME "="] expression
range      = INTEGER [(":" | "..") INTEGER]
expression = product (("+" | "-") product)*
product    = operand (("*" | "/" | "%") operand)*
operand    = ("+" | "-") operand | NUMBER | NAME | "(" expression ")"
           | NAME "(" expression ("," expression)* ")"
           | NAME "[" expression [(":" | "..") expression] "]"
"""

import string
from dataclasses import dataclass

from ._errors import Invalid

MAX_OPERANDS = 200_000

_LETTERS = frozenset(string.ascii_letters)
_DIGITS = frozenset(string.digits)
_END = " "

_ADVICE = {
    "^": "; write pow(x, y) for a power",
    "#": "; a comment starts with //",
    "_": "; a name has only letters and digits, and then its subscripts",
    "\u2212": "; a minus sign is typed as -",
}


@dataclass(slots=True)
class Number:
    at: int
    text: str


@dataclass(slots=True)
class Name:
    """`text` includes the subscripts."""

    at: int
    text: str


@dataclass(slots=True)
class Negation:
    at: int
    operand: "Expression"


@dataclass(slots=True)
class Chain:
    """Operators to apply from left to right, each with its token and its right operand."""

    at: int
    first: "Expression"
    rest: list[tuple[str, int, "Expression"]]


@dataclass(slots=True)
class Call:
    at: int
    function: str
    arguments: list["Expression"]


@dataclass(slots=True)
class Slice:
    at: int
    vector: str
    start: "Expression"
    stop: "Expression | None"


Expression = Number | Name | Negation | Chain | Call | Slice


@dataclass(slots=True)
class Place:
    start: tuple[int, ...]
    extents: tuple[int, ...]
    is_diagonal: bool


@dataclass(slots=True)
class Element:
    at: int
    place: Place | None
    label: Name | None
    expression: Expression


@dataclass(slots=True)
class Declaration:
    at: int
    name: str
    subscripts: str
    elements: list[Element]


def parse(tokens: list[str]) -> list[Declaration]:
    parser = _Parser(tokens)
    try:
        return parser.source()
    except RecursionError:
        raise Invalid("this is nested too deeply", min(parser.at, len(tokens) - 1)) from None


class _Parser:
    def __init__(self, tokens: list[str]) -> None:
        self._tokens = [*tokens, _END, _END]
        self._operands = 0
        self.at = 0

    def source(self) -> list[Declaration]:
        tensors = []
        while self._tokens[self.at] is not _END:
            tensors.append(self._tensor())
        return tensors

    def _tensor(self) -> Declaration:
        at, token = self.at, self._tokens[self.at]
        if token[0] not in _LETTERS:
            raise self._unexpected()
        self.at += 1
        if self._tokens[self.at] == "=":
            advice = "a tensor, the inputs too, is written as in_i { a = 1, b = 2 }"
            raise Invalid(f"'=' is not expected; {advice}", self.at)
        self._expect("{")
        elements = [self._element()]
        while self._accept(",") and self._tokens[self.at] != "}":
            elements.append(self._element())
        self._expect("}")
        name, _, subscripts = token.partition("_")
        return Declaration(at, name, subscripts, elements)

    def _element(self) -> Element:
        tokens, at, label = self._tokens, self.at, None
        place = self._place() if tokens[at] == "(" and self._is_at_place() else None
        if tokens[self.at + 1] == "=" and tokens[self.at][0] in _LETTERS:
            label = Name(self.at, tokens[self.at])
            self.at += 2
        return Element(at, place, label, self._expression())

    def _is_at_place(self) -> bool:
        """Only the colon after it tells "(1):" from "(1)"."""
        try:
            return self._tokens[self._tokens.index(")", self.at) + 1] == ":"
        except ValueError:
            return False

    def _place(self) -> Place:
        at = self.at
        self._expect("(")
        ranges = [self._range()]
        while self._accept(","):
            ranges.append(self._range())
        self._expect(")")
        self._expect(":")
        start, extents, dots = zip(*ranges, strict=True)
        if min(extents) < 1:
            raise Invalid("a range is empty", at)
        if any(dots) and not (all(dots) and len(set(extents)) == 1):
            raise Invalid("a diagonal has ranges with .. only, all of one length", at)
        return Place(start, extents, dots[0] and len(dots) > 1)

    def _range(self) -> tuple[int, int, bool]:
        """The start, the extent, and whether it is written with dots."""
        start = self._integer()
        separator = self._tokens[self.at]
        if separator not in (":", ".."):
            return start, 1, False
        self.at += 1
        return start, self._integer() - start, separator == ".."

    def _integer(self) -> int:
        token = self._tokens[self.at]
        if not (token.isascii() and token.isdigit() and len(token) < 19):
            raise Invalid("a place has whole numbers or ranges, such as 2, 0:3 or 0..3", self.at)
        self._count_operand()
        return int(token)

    def _expression(self) -> Expression:
        """Products have no method of their own, so that a bracket takes less of Python's stack."""
        tokens, at = self._tokens, self.at
        products = []
        sign, sign_at = "+", at
        while True:
            product_at, product, factors = self.at, self._operand(), []
            while (operator := tokens[self.at]) in ("*", "/", "%"):
                self.at += 1
                factors.append((operator, self.at - 1, self._operand()))
            if factors:
                product = Chain(product_at, product, factors)
            products.append((sign, sign_at, product))
            if operator not in ("+", "-"):
                return Chain(at, products[0][2], products[1:]) if len(products) > 1 else product
            sign, sign_at = operator, self.at
            self.at += 1

    def _operand(self) -> Expression:
        at, token = self.at, self._tokens[self.at]
        if token[0] in _DIGITS or (token[0] == "." and token[1:2] in _DIGITS):
            self._count_operand()
            return Number(at, token)
        if token[0] not in _LETTERS and token not in ("+", "-", "("):
            raise self._unexpected()
        self._count_operand()
        if token in ("+", "-"):
            return Negation(at, self._operand()) if token == "-" else self._operand()
        if token == "(":
            inner = self._expression()
            self._expect(")")
            return inner
        if self._accept("("):
            arguments = [self._expression()]
            while self._accept(","):
                arguments.append(self._expression())
            self._expect(")")
            return Call(at, token, arguments)
        if self._accept("["):
            start = self._expression()
            stop = self._expression() if self._accept(":") or self._accept("..") else None
            self._expect("]")
            return Slice(at, token, start, stop)
        return Name(at, token)

    def _count_operand(self) -> None:
        """Steps over one. The limit bounds the time of all that follows."""
        self._operands += 1
        if self._operands > MAX_OPERANDS:
            raise Invalid(f"the source has more than {MAX_OPERANDS} operands", self.at)
        self.at += 1

    def _accept(self, token: str) -> bool:
        if self._tokens[self.at] != token:
            return False
        self.at += 1
        return True

    def _expect(self, token: str) -> None:
        if not self._accept(token):
            raise self._unexpected()

    def _unexpected(self) -> Invalid:
        token = self._tokens[self.at]
        if token is _END:
            return Invalid("the source ends in the middle of a tensor", self.at - 1)
        if token.startswith("/*"):
            return Invalid("this comment lacks its */", self.at)
        return Invalid(f"{token!r} is not expected{_ADVICE.get(token, '')}", self.at)

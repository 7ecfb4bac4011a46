"""Errors that point into the source."""

from types import TracebackType


class DiffSLError(ValueError):
    """A fault in DiffSL source, or something there that cubby does not support."""

    def __init__(self, reason: str, line: int, column: int) -> None:
        super().__init__(reason, line, column)
        self.reason, self.line, self.column = reason, line, column

    def __str__(self) -> str:
        return f"line {self.line}, column {self.column}: {self.reason}"


class Invalid(Exception):
    """A fault whose line is not yet known. `at` is the number of its token."""

    def __init__(self, reason: str, at: int | None = None) -> None:
        self.reason, self.at = reason, at


class located:
    """Puts a fault at this token, unless it has one. It is a class for speed."""

    def __init__(self, at: int) -> None:
        self._at = at

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, fault: BaseException | None, _: TracebackType | None) -> None:
        if fault is None:
            return
        if isinstance(fault, RecursionError):
            raise Invalid("this is nested too deeply", self._at) from None
        if isinstance(fault, Invalid) and fault.at is None:
            fault.at = self._at

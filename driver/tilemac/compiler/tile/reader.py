"""Typed text as tokens, with errors that give a line and a column. Both parsers read through it."""

import codecs
import difflib
import enum
import itertools
import keyword
import os
import re
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from tilemac_spec.encoding import Field

from ...errors import CompileError

T = TypeVar("T")

#: The token at the end of each line, the last included.
NEWLINE = "\n"
_DECIMAL = r"(?:[0-9]+\.[0-9]*|\.?[0-9]+)(?:[eE][+-]?[0-9]+)?(?![\w.])"
_TOKEN = re.compile(rf"(?:[^\S\n]+|(?:#|;|//)[^\n]*)*+(\n|{_DECIMAL}|[.%]?\w+|[+:]=|\S)")
_NUMBER = re.compile(r"[0-9][0-9_]*|0x[0-9a-f_]+|0b[01_]+", re.IGNORECASE)
_TRUTHS = {"false": False, "true": True, "0": False, "1": True}
#: No field is nearly this wide. The limit keeps a chain of products from filling the memory.
_LARGEST = 1 << 64
_DEEPEST = 32
#: Characters of a line that an error shows on each side of its column.
_SHOWN = 60


def read_text(path: str | os.PathLike[str]) -> str:
    """A file's text. It is UTF-8, or UTF-16 as Windows's shell redirects it."""
    data = Path(path).expanduser().read_bytes()
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return data.decode("utf-16" if wide else "utf-8-sig", errors="replace")


def is_name(word: str) -> bool:
    """Whether a word is an identifier that reads back as one token."""
    return word.isidentifier() and not keyword.iskeyword(word) and _TOKEN.findall(word) == [word]


class Reader:
    """A cursor over the tokens of `text`. `origin` is what errors call the text.

    Tokens are plain strings. Where one lies is worked out only when an error asks.
    """

    def __init__(self, text: str, origin: str) -> None:
        self._text = re.sub(r"\r\n?", NEWLINE, text.removeprefix("\ufeff")) + NEWLINE
        self._origin = origin
        self._tokens: list[str] = _TOKEN.findall(self._text)
        self._tokens.append(NEWLINE)
        #: The number of the next token.
        self.place = 0
        #: The names that `number` knows.
        self.constants: dict[str, int] = {}

    def peek(self, ahead: int = 0) -> str:
        """A token that has not been taken. Only a line's own tokens have one `ahead` of them."""
        return self._tokens[self.place + ahead]

    def take(self) -> str:
        """The next token."""
        self.place += 1
        return self._tokens[self.place - 1]

    def accept(self, token: str) -> bool:
        """Take the next token if it is this one, in any case."""
        found = self._tokens[self.place].lower() == token
        self.place += found
        return found

    def expect(self, token: str) -> None:
        """Take the next token, which must be this one."""
        if not self.accept(token):
            self.unexpected(_describe(token))

    def next_line(self) -> bool:
        """Pass empty lines. Return whether there is any more to read."""
        while self.place < len(self._tokens) - 1 and self._tokens[self.place] == NEWLINE:
            self.place += 1
        return self.place < len(self._tokens) - 1

    def name(self, what: str) -> str:
        """Take an identifier."""
        if keyword.iskeyword(self.peek()):
            self.fail(f"{self.peek()} is a keyword of Python, so no argument could have that name")
        if not self.peek().isidentifier():
            self.unexpected(what)
        return self.take()

    def choice(self, options: Mapping[str, T], what: str) -> T:
        """Take one of the lower-case keys of `options`, in any case, and return its value."""
        word = self._tokens[self.place].lower()
        if word not in options:
            self.unexpected(what, options)
        self.place += 1
        return options[word]

    def named(self, known: Mapping[str, T], what: str) -> T:
        """Take a name that the text has given to something, and return that."""
        if self.peek() not in known:
            self.unexpected(what, known)
        return known[self.take()]

    def truth(self) -> bool:
        """Take true or false."""
        return self.choice(_TRUTHS, "true or false")

    def value(self, field: Field) -> Any:
        """Take a value for a field of a command, in the form that suits its type."""
        if field.type is bool:
            return self.truth()
        if field.type is int or self.peek()[0].isdigit():
            return field.type(self.number(field.low, field.high, field.name))
        members = {name.lower(): member for name, member in field.type.__members__.items()}
        what = f"a value of {field.name}"
        if not issubclass(field.type, enum.Flag):
            return self.choice(members, what)
        value = self.choice(members | {"none": field.type(0)}, what)
        while self.accept("|"):
            value |= self.choice(members, what)
        return value

    def hexadecimal(self, nbytes: int) -> bytes:
        """Take so many bytes, as two digits each."""
        if len(self.peek()) != 2 * nbytes or not re.fullmatch("[0-9a-fA-F]+", self.peek()):
            self.unexpected(f"{2 * nbytes} hexadecimal digits")
        return bytes.fromhex(self.take())

    def number(self, low: int, high: int, what: str) -> int:
        """Take a whole number, or a sum of products of numbers and constants."""
        start, value = self.place, self._sum(0)
        if not low <= value <= high:
            self.fail(f"{what} must be from {low} to {high}, not {value}", start)
        return value

    def real(self) -> float:
        """The same with decimals, inf and nan too. Here `/` does not round down."""
        return self._sum(0, real=True)

    def version(self, newest: int) -> None:
        """Take the number of a `.version` line."""
        start = self.place
        if (version := self.number(1, _LARGEST, "the version")) > newest:
            self.fail(f"this is version {version}, and tilemac reads {newest}; upgrade it", start)

    def _sum(self, depth: int, real: bool = False) -> Any:
        value = self._product(depth, real)
        while (sign := self._tokens[self.place]) in ("+", "-"):
            self.place += 1
            value += self._product(depth, real) * (1 if sign == "+" else -1)
        return value

    def _product(self, depth: int, real: bool) -> Any:
        start, value = self.place, self._factor(depth, real)
        while (sign := self._tokens[self.place]) in ("*", "/"):
            self.place += 1
            at, right = self.place, self._factor(depth, real)
            if sign == "/" and not right:
                self.fail("this divides by zero", at)
            value = value * right if sign == "*" else value / right if real else value // right
            if not real and abs(value) > _LARGEST:
                break
        if not real and abs(value) > _LARGEST:
            self.fail("this number is too large", start)
        return value

    def _factor(self, depth: int, real: bool) -> Any:
        token = self._tokens[self.place]
        if real and token not in ("-", "+", "("):
            return self._decimal()
        if _NUMBER.fullmatch(token):
            try:
                value = int(token, 0 if token[1:2].isalpha() else 10)
            except ValueError:
                self.unexpected("a number")
            self.place += 1
            return value
        if token in self.constants:
            return self.constants[self.take()]
        if token not in ("-", "+", "("):
            self.unexpected("a number or a constant", self.constants)
        if depth == _DEEPEST:
            self.fail("this is nested too deeply")
        if self.take() != "(":
            value = self._factor(depth + 1, real)
            return value if token == "+" else -value
        value = self._sum(depth + 1, real)
        self.expect(")")
        return value

    def _decimal(self) -> float:
        start, word = self.place, self.peek()
        if word.lower() in ("inf", "nan") and word not in self.constants:
            return float(self.take())
        value = float(self.take()) if re.fullmatch(_DECIMAL, word) else self._factor(0, False)
        if value > sys.float_info.max:
            self.fail("this number is too large", start)
        return float(value)

    def unexpected(self, what: str, options: Iterable[str] = ()) -> NoReturn:
        """Fail at the next token, which is not `what`. One of the `options` may have been meant."""
        found, options = self.peek(), list(options)
        message = f"expected {what}, not {_describe(found)}"
        lowered = {option.lower(): option for option in options}
        if near := difflib.get_close_matches(found[:_SHOWN].lower(), lowered, n=1):
            message += f"; did you mean {lowered[near[0]]}?"
        elif 0 < len(options) <= 16:
            message += f"; the choices are {', '.join(options)}"
        self.fail(message)

    def fail(self, message: str, place: int | None = None) -> NoReturn:
        """Raise a CompileError at a token: by default, the next."""
        raise CompileError(self.locate(message, self.place if place is None else place)) from None

    def locate(self, message: str, place: int) -> str:
        """`message` after the line and column of a token, and then that line with a mark."""
        found = next(itertools.islice(_TOKEN.finditer(self._text), place, None), None)
        at = found.start(1) if found else len(self._text) - 1
        start, number = self._text.rfind(NEWLINE, 0, at) + 1, self._text.count(NEWLINE, 0, at) + 1
        first = max(start, at - _SHOWN)
        line = self._text[first : min(self._text.index(NEWLINE, at), at + _SHOWN)]
        shown = "".join(letter if letter.isprintable() else " " for letter in line).rstrip()
        where = f"{self._origin}, line {number}, column {at - start + 1}"
        return f"{where}: {message}\n    {shown}\n    {' ' * (at - first)}^"


def _describe(token: str) -> str:
    if token == NEWLINE:
        return "the end of the line"
    return repr(token if len(token) <= _SHOWN else token[:_SHOWN] + "...")

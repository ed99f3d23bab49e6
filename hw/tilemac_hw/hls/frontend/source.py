"""A function's syntax tree, checked against the code that Python would run."""

import ast
import contextlib
import dis
import functools
import inspect
import linecache
import tokenize
import types
import warnings
from collections.abc import Iterator
from typing import Any

from ..errors import Refusal

#: A notebook compiles one statement at a time, which changes these but not their meaning.
_NOISE = ("PUSH_NULL", "EXTENDED_ARG", "NOP")
_NOT_PLAIN = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


@functools.lru_cache(maxsize=256)
def definition(code: types.CodeType, file: str) -> ast.FunctionDef:
    """The `def` that was compiled to `code`. Equal code may stand in several files."""
    name = code.co_name
    if name == "<lambda>":
        raise Refusal("a lambda is not supported; write it with def")
    if code.co_flags & _NOT_PLAIN:
        raise Refusal(f"{name} is a generator or a coroutine, and only plain functions compile")
    if not linecache.getlines(file):
        raise Refusal(f"the source of {name} cannot be read; put it in a file")
    for _attempt in range(2):
        lines, before = linecache.getlines(file), code.co_firstlineno - 1
        definitions, codes = _parse("".join(lines))
        if not definitions:  # The rest of the file is not Python, as in a page of documentation.
            with contextlib.suppress(SyntaxError, tokenize.TokenError):
                definitions, codes = _parse(
                    "\n" * before + "".join(inspect.getblock(lines[before:]))
                )
        key = name, code.co_firstlineno
        if key in definitions and key in codes and _meaning(codes[key]) == _meaning(code):
            return definitions[key]
        linecache.checkcache(file)
    raise Refusal(
        f"the source of {name} in {file} is not what Python is running; if the file has changed, "
        "import it again"
    )


@functools.lru_cache(maxsize=512)
def nodes(tree: ast.AST, kind: type[ast.AST]) -> list[Any]:
    """All the nodes of that kind in a tree."""
    return [node for node in ast.walk(tree) if isinstance(node, kind)]


@functools.lru_cache(maxsize=512)
def is_repeated(code: types.CodeType, call: ast.Call) -> bool:
    """Whether a function has another call of the same name as this one of its own."""
    calls = nodes(definition(code, code.co_filename), ast.Call)
    return sum(ast.dump(other.func) == ast.dump(call.func) for other in calls) > 1


@functools.lru_cache(maxsize=16)
def _parse(
    text: str,
) -> tuple[dict[tuple[str, int], ast.FunctionDef], dict[tuple[str, int], types.CodeType]]:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text)
            module = compile(tree, "<source>", "exec", dont_inherit=True)
    except (SyntaxError, ValueError):
        return {}, {}
    definitions = {
        (node.name, min([node.lineno, *(part.lineno for part in node.decorator_list)])): node
        for node in ast.walk(tree)
        if isinstance(node, ast.FunctionDef)
    }
    return definitions, {(code.co_name, code.co_firstlineno): code for code in _codes(module)}


def _codes(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _codes(constant)


def _meaning(code: types.CodeType) -> list[object]:
    steps = [step for step in dis.get_instructions(code) if step.opname not in _NOISE]
    offsets = [step.offset for step in steps]
    meaning: list[object] = [code.co_varnames, code.co_argcount, code.co_freevars]
    for step in steps:
        value = step.argval
        if isinstance(value, types.CodeType):
            value = _meaning(value)
        elif step.opcode in dis.hasjrel:
            value = sum(offset < value for offset in offsets)
        meaning.append((step.opname.replace("LOAD_METHOD", "LOAD_ATTR"), type(value), value))
    return meaning

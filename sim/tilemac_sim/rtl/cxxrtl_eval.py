"""Rearranging the `eval` function that Yosys writes, so that it compiles and runs quickly.

`eval` holds all the logic: first what is combinational, and then a block for each register, which
reads `.curr` values and writes a `.next`. Afterwards `commit` copies each `.next` to its `.curr`.
"""

import re
from collections import Counter, defaultdict

from tilemac_hw.yosys import rewrite

from .cxxrtl_names import END_OF_MEMBERS

#: Characters of C++ in one function. A compiler's time grows faster than a function's length.
_PART_SIZE = 16_000

_EVAL = re.compile(r"^(bool \w+::eval\(.*?\) \{\n)(.*?)^\treturn converged;\n", re.M | re.S)
_LOCAL = re.compile(r"^\tvalue<\d+> ([ip]_\w+);\n", re.M)
_NAME = re.compile(r"\b[ip]_\w+")
_READ = re.compile(r"\b(\w+)\.curr\b")
_WRITE = re.compile(r"\b(\w+)\.next\b")
_CONSTANT = re.compile(r"^\t\w+\.next[^=\n]* = value<\d+>\{[\w,]*\};\n", re.M)
_AT_EDGE = "\tif (posedge_p_clk) {\n"


def rearrange(model: str, *, keep_state: bool) -> str:
    """The same model. With `keep_state`, every register holds its old value until `commit`."""
    match = _EVAL.search(model)
    assert match is not None
    before, body, after = model[: match.start()], match[2], model[match.end() :]
    edges = "".join(re.findall(r"^\tbool \w+edge_.*\n", body, flags=re.M))
    declarations = {local[1]: local[0] for local in _LOCAL.finditer(body)}
    # Bits of a register that never change need setting only once.
    fixed = _CONSTANT.findall(body)
    constants = "".join(line.replace(".next", ".curr") + line for line in fixed)
    moved = len(declarations) + len(fixed) + edges.count("\n") + 1  # The last is `converged`.
    body = rewrite(rf"{_LOCAL.pattern}|{_CONSTANT.pattern}|^\tbool .*\n", "", body, moved)
    statements = _statements(body)
    logic = [code for code in statements if not code.startswith(_AT_EDGE)]
    registers = [code for code in statements if code.startswith(_AT_EDGE)]

    # Logic that Yosys could not put in order writes a `.next` too, and must run until it settles.
    one_pass = not any(_WRITE.search(code) for code in logic)
    direct: set[str] = set()
    if one_pass:
        edges = rewrite(r"this->posedge_p_clk\(\)", "true", edges, int(bool(registers)))
    if one_pass and not keep_state:
        statements = logic + _readers_first(registers)
        # The harness reads the outputs between `eval` and `commit`.
        outputs = re.findall(r"/\*output\*/ wire<\d+> (\w+);", before)
        direct = _never_read_after_writing(statements) - set(outputs)

    members, calls = _functions(statements, declarations, edges)
    before = rewrite(re.escape(END_OF_MEMBERS), members + END_OF_MEMBERS, before, 1)
    # Everything starts as zero already.
    zeros = len(re.findall(r"= wire<\d+>\{[0u,]+\}", before))
    before = rewrite(r"^\t\w+ = wire<\d+>\{0u(?:,0u)*\};\n", "", before, zeros)
    before = before.rstrip().removesuffix("}") + constants + "}\n"
    model = f"{before}{match[1]}{calls}\treturn true;\n{after}"
    return f"#define SETTLES_IN_ONE_PASS {one_pass:d}\n{_make_direct(model, direct)}"


def _statements(body: str) -> list[str]:
    """The code of each cell, which Yosys starts with a comment."""
    statements = [""]
    for piece in re.split(r"^\t//.*\n", body, flags=re.M):
        if statements[-1] and statements[-1].count("{") == statements[-1].count("}"):
            statements.append("")
        statements[-1] += re.sub(r"^\t+//.*\n", "", piece, flags=re.M)
    return statements


def _readers_first(blocks: list[str]) -> list[str]:
    """Order the registers' blocks so that few read a register which an earlier one wrote.

    Blocks with the same enable go together where they can, and then share one branch. A memory's
    ports go first and keep their order, which is their priority.
    """
    ordered = [block for block in blocks if "memory_index(" in block]
    blocks = [block for block in blocks if "memory_index(" not in block]
    writers = defaultdict(list)
    for index, block in enumerate(blocks):
        for name in set(_WRITE.findall(block)):
            writers[name].append(index)
    sources = [
        sorted({writer for name in _READ.findall(block) for writer in writers[name]} - {index})
        for index, block in enumerate(blocks)
    ]
    readers = Counter(writer for indices in sources for writer in indices)
    enables = [re.findall(r"^\t\tif .*", block, flags=re.M)[:1] for block in blocks]

    left = dict.fromkeys(range(len(blocks)))
    ready: dict[str, list[int]] = defaultdict(list)
    for index in left:
        if not readers[index]:
            ready[str(enables[index])].append(index)
    enable = ""
    while left:
        if not ready[enable]:
            enable = max(ready, key=lambda key: len(ready[key]))
        # With none ready, the rest read each other in a circle, and any choice opens it.
        index = ready[enable].pop() if ready[enable] else max(left, key=lambda i: len(sources[i]))
        del left[index]
        ordered.append(blocks[index])
        for source in sources[index]:
            readers[source] -= 1
            if not readers[source] and source in left:
                ready[str(enables[source])].append(source)
    return ordered


def _never_read_after_writing(statements: list[str]) -> set[str]:
    """The registers that need no `.next`, since nothing misses their old value."""
    written: set[str] = set()
    missed: set[str] = set()
    for line in "".join(statements).splitlines():
        missed.update(written.intersection(_READ.findall(line)))
        written.update(_WRITE.findall(line))
    return written - missed


def _make_direct(model: str, names: set[str]) -> str:
    """Give these registers a type with no `.next`, and leave them out of `commit`."""

    def replace(pattern: str, new: str, text: str, times: int) -> str:
        return rewrite(
            pattern, lambda old: old.expand(new) if old["name"] in names else old[0], text, times
        )

    wires = model.count("\n\twire<")
    model = replace(r"\b(?P<name>\w+)\.next\b", r"\g<name>.curr", model, model.count(".next"))
    model = replace(r"^\twire(<\d+> (?P<name>\w+);)$", r"\tdirect\1", model, wires)
    return replace(r"^\t\tif \((?P<name>\w+)\.commit\(.*\n", "", model, model.count(".commit("))


def _functions(statements: list[str], declarations: dict[str, str], edges: str) -> tuple[str, str]:
    """Short member functions that hold the statements, and the calls that run them in turn."""
    parts = [""]
    for statement in statements:
        if len(parts[-1]) > _PART_SIZE:
            parts.append("")
        parts[-1] += statement
    names = [sorted(declarations.keys() & _NAME.findall(part)) for part in parts]
    users = Counter(name for used in names for name in used)
    members = "".join(declarations[name] for name, count in users.items() if count > 1)
    for index, (part, used) in enumerate(zip(parts, names, strict=True)):
        own = "".join(declarations[name] for name in used if users[name] == 1)
        members += f"[[gnu::noinline]] void part_{index}() {{\n{edges}{own}{part}}}\n"
    return members, "".join(f"\tpart_{index}();\n" for index in range(len(parts)))

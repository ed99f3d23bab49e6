"""Reading and rearranging the C++ that Yosys writes."""

import re
from collections import Counter

#: Characters of C++ in one function. A compiler's time grows faster than a function's length.
_PART_SIZE = 12_000

_EVAL = re.compile(r"^(bool \w+::eval\(.*?\) \{\n)(.*?)^\treturn converged;\n", re.M | re.S)
_LOCAL = re.compile(r"^\tvalue<\d+> ([ip]_\w+);\n", re.M)
_NAME = re.compile(r"\b[ip]_\w+")
_SIGNAL = re.compile(r"^\t(?:/\*\w+\*/ )?(?:value|wire)<(\d+)> (p_\w+);$", re.M)


def mangle(name: str) -> str:
    """The C++ name of a module or a port."""
    return "p_" + name.replace("_", "__")


def split_eval(model: str, one_pass: bool) -> str:
    """Cut `eval`, which holds all of the logic, into many short functions that run in turn."""
    match = _EVAL.search(model)
    assert match is not None
    edges = "".join(re.findall(r"^\tbool \w+edge_.*\n", match[2], flags=re.MULTILINE))
    if one_pass:
        edges = edges.replace("this->posedge_p_clk()", "true")
    declarations = {local[1]: local[0] for local in _LOCAL.finditer(match[2])}
    logic = re.sub(r"^\tbool .*\n", "", _LOCAL.sub("", match[2]), flags=re.MULTILINE)

    parts = [""]
    # Yosys puts a comment before the code of each cell.
    for statement in re.split(r"^\t//.*\n", logic, flags=re.MULTILINE):
        if len(parts[-1]) > _PART_SIZE and _is_complete(parts[-1]):
            parts.append("")
        parts[-1] += re.sub(r"^\t+//.*\n", "", statement, flags=re.MULTILINE)

    names = [sorted(declarations.keys() & _NAME.findall(part)) for part in parts]
    users = Counter(name for used in names for name in used)
    members = "".join(declarations[name] for name, count in users.items() if count > 1)
    for index, (part, used) in enumerate(zip(parts, names, strict=True)):
        own = "".join(declarations[name] for name in used if users[name] == 1)
        members += f"[[gnu::noinline]] void part_{index}() {{\n{edges}{own}{part}}}\n"
    calls = "".join(f"\tpart_{index}();\n" for index in range(len(parts)))

    model = f"{model[: match.start()]}{match[1]}{calls}\treturn true;\n{model[match.end() :]}"
    # Everything starts as zero already.
    model = re.sub(r"^\t\w+ = wire<\d+>\{0u(?:,0u)*\};\n", "", model, flags=re.MULTILINE)
    return model.replace("\tvoid reset() override;\n", f"{members}\tvoid reset() override;\n", 1)


def probes(model: str, top: str) -> str:
    """probes.h: a VCD header that declares every named signal, and where each lies in the model."""
    struct = model.partition("\tvoid reset() override;")[0]
    signals = sorted(
        (_demangle(member).split("."), int(bits), member)
        for bits, member in _SIGNAL.findall(struct)
        if member != "p_clk" and bits != "0"
    )
    lines = ["$timescale 1ns $end", f"$scope module {top} $end", "$var wire 1 clk clk $end"]
    inside: list[str] = []
    for index, ((*scopes, name), bits, _) in enumerate(signals):
        while inside != scopes[: len(inside)]:
            inside.pop()
            lines.append("$upscope $end")
        lines += [f"$scope module {scope} $end" for scope in scopes[len(inside) :]]
        inside = scopes
        lines.append(f"$var wire {bits} s{index} {name} $end")
    lines += ["$upscope $end"] * (len(inside) + 1) + ["$enddefinitions $end", ""]
    places = "".join(f"{{offsetof(Model, {member}), {bits}}},\n" for _, bits, member in signals)
    header = "\n".join(lines)
    return f'const char DECLARATIONS[] = R"vcd({header})vcd";\nconst Probe PROBES[] = {{\n{places}}};\n'


def _is_complete(code: str) -> bool:
    return code.endswith((";\n", "\n\t}\n")) and code.count("{") == code.count("}")


def _demangle(member: str) -> str:
    def character(escape: re.Match[str]) -> str:
        return chr(int(escape[1], 16)) if escape[1] else "_"

    return re.sub(r"__|_([0-9a-f]{2})_", character, member.removeprefix("p_"))

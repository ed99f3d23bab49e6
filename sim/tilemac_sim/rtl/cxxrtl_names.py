"""The names in the C++ that Yosys writes, and a waveform's signals found by them."""

import re

#: The line that follows the members of the model's struct.
END_OF_MEMBERS = "\tvoid reset() override;\n"
_MEMORY = re.compile(r"^\tmemory<(\d+)> memory_(p_\w+) \{ (\d+)u \};$", re.MULTILINE)
_SIGNAL = re.compile(r"^\t(?:/\*\w+\*/ )?(?:value|wire)<(\d+)> (p_\w+);$", re.MULTILINE)


def mangle(name: str) -> str:
    """The C++ name of a module or a port."""
    return "p_" + name.replace("_", "__")


def signals(model: str) -> list[tuple[str, int, str]]:
    """The path, width and C++ name of each signal but Amaranth's temporaries, such as $12."""
    found = _SIGNAL.findall(model[: model.index(END_OF_MEMBERS)])
    named = [(_demangle(member), int(bits), member) for bits, member in found]
    return [signal for signal in named if signal[1] and not re.search(r"(^|\.)\$", signal[0])]


def memories(model: str) -> list[tuple[str, int, str, int]]:
    """The path, width, C++ name and depth of each memory."""
    found = _MEMORY.findall(model[: model.index(END_OF_MEMBERS)])
    return [(_demangle(name), int(bits), f"memory_{name}", int(rows)) for bits, name, rows in found]


def probes(model: str, top: str) -> str:
    """probes.h: a VCD header that declares every named signal, and where each lies in the model."""
    traced = sorted((p.split("."), bits, name) for p, bits, name in signals(model) if p != "clk")
    lines = ["$timescale 1ns $end", f"$scope module {top} $end", "$var wire 1 clk clk $end"]
    inside: list[str] = []
    for index, ((*scopes, name), bits, _) in enumerate(traced):
        while inside != scopes[: len(inside)]:
            inside.pop()
            lines.append("$upscope $end")
        lines += [f"$scope module {scope} $end" for scope in scopes[len(inside) :]]
        inside = scopes
        lines.append(f"$var wire {bits} s{index} {name} $end")
    lines += ["$upscope $end"] * (len(inside) + 1) + ["$enddefinitions $end", ""]
    places = "".join(f"{{offsetof(Model, {member}), {bits}}},\n" for _, bits, member in traced)
    header = "\n".join(lines)
    declarations = f'const char DECLARATIONS[] = R"vcd({header})vcd";\n'
    return f"{declarations}const Probe PROBES[] = {{\n{places}}};\n"


def _demangle(member: str) -> str:
    def character(escape: re.Match[str]) -> str:
        return chr(int(escape[1], 16)) if escape[1] else "_"

    return re.sub(r"__|_([0-9a-f]{2})_", character, member.removeprefix("p_"))

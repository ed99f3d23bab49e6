"""The names in the C++ that Yosys writes, and a waveform's signals found by them."""

import re

_SIGNAL = re.compile(r"^\t(?:/\*\w+\*/ )?(?:value|wire)<(\d+)> (p_\w+);$", re.MULTILINE)


def mangle(name: str) -> str:
    """The C++ name of a module or a port."""
    return "p_" + name.replace("_", "__")


def probes(model: str, top: str) -> str:
    """probes.h: a VCD header that declares every named signal, and where each lies in the model."""
    struct = model.partition("\tvoid reset() override;")[0]
    signals = sorted(
        (_demangle(member).split("."), int(bits), member)
        for bits, member in _SIGNAL.findall(struct)
        # Amaranth's own temporaries have names such as $12.
        if member != "p_clk" and bits != "0" and not re.search(r"(^|\.)\$", _demangle(member))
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
    declarations = f'const char DECLARATIONS[] = R"vcd({header})vcd";\n'
    return f"{declarations}const Probe PROBES[] = {{\n{places}}};\n"


def _demangle(member: str) -> str:
    def character(escape: re.Match[str]) -> str:
        return chr(int(escape[1], 16)) if escape[1] else "_"

    return re.sub(r"__|_([0-9a-f]{2})_", character, member.removeprefix("p_"))

"""RV32I instructions as text, with the assembler's usual short forms."""

_REGISTERS = (
    *("zero", "ra", "sp", "gp", "tp", "t0", "t1", "t2", "s0", "s1"),
    *(f"a{n}" for n in range(8)),
    *(f"s{n}" for n in range(2, 12)),
    *(f"t{n}" for n in range(3, 7)),
)
_LOADS = {0: "lb", 1: "lh", 2: "lw", 4: "lbu", 5: "lhu"}
_STORES = {0: "sb", 1: "sh", 2: "sw"}
_BRANCHES = {0: "beq", 1: "bne", 4: "blt", 5: "bge", 6: "bltu", 7: "bgeu"}
_IMMEDIATES = {0: "addi", 2: "slti", 3: "sltiu", 4: "xori", 6: "ori", 7: "andi"}
#: By the top seven bits, and then by the function.
_OPERATIONS = {
    0x00: dict(enumerate(("add", "sll", "slt", "sltu", "xor", "srl", "or", "and"))),
    0x20: {0: "sub", 5: "sra"},
}
_CSR_OPERATIONS = {1: "csrrw", 2: "csrrs", 3: "csrrc"}
_CSRS = {
    **{0x300: "mstatus", 0x304: "mie", 0x305: "mtvec", 0x340: "mscratch"},
    **{0x341: "mepc", 0x342: "mcause", 0x344: "mip"},
}
_WHOLE_WORDS = {
    **{0x00000013: "nop", 0x00008067: "ret", 0x00000073: "ecall"},
    **{0x00100073: "ebreak", 0x30200073: "mret", 0x10500073: "wfi"},
}


def disassemble(word: int, address: int) -> str:
    """The instruction at this address. A word that is no instruction comes out as `.word`."""
    if word in _WHOLE_WORDS:
        return _WHOLE_WORDS[word]
    name, *operands = _shorten(_parts(word, address)) or (".word", f"{word:#010x}")
    return f"{name} {', '.join(operands)}".strip()


def _gather(word: int, *pieces: tuple[int, int]) -> int:
    """The signed number whose bits, from the highest, are these (lowest bit, width) of a word."""
    value = -(word >> 31)
    for low, width in pieces:
        value = value << width | word >> low & (1 << width) - 1
    return value


def _parts(word: int, address: int) -> tuple[str, ...]:
    rd, rs1, rs2 = (_REGISTERS[word >> low & 31] for low in (7, 15, 20))
    function, immediate = word >> 12 & 7, _gather(word, (20, 11))
    operation = _OPERATIONS.get(word >> 25, {}).get(function)

    def target(*pieces: tuple[int, int]) -> str:
        return f"{(address + 2 * _gather(word, *pieces)) % 2**32:#x}"

    match word & 0x7F:
        case 0x37 | 0x17:
            return "lui" if word & 0x20 else "auipc", rd, f"{word >> 12:#x}"
        case 0x6F:
            return "jal", rd, target((12, 8), (20, 1), (21, 10))
        case 0x67 if function == 0:
            return "jalr", rd, f"{immediate}({rs1})"
        case 0x63 if function in _BRANCHES:
            return _BRANCHES[function], rs1, rs2, target((7, 1), (25, 6), (8, 4))
        case 0x03 if function in _LOADS:
            return _LOADS[function], rd, f"{immediate}({rs1})"
        case 0x23 if function in _STORES:
            return _STORES[function], rs2, f"{_gather(word, (25, 6), (7, 5))}({rs1})"
        case 0x13 if function in _IMMEDIATES:
            return _IMMEDIATES[function], rd, rs1, str(immediate)
        case 0x13 if operation:
            return f"{operation}i", rd, rs1, str(word >> 20 & 31)
        case 0x33 if operation:
            return operation, rd, rs1, rs2
        case 0x0F if function == 0:
            return ("fence",)
        case 0x73 if name := _CSR_OPERATIONS.get(function & 3):
            csr = _CSRS.get(word >> 20, f"{word >> 20:#x}")
            if function & 4:
                return f"{name}i", rd, csr, str(word >> 15 & 31)
            return name, rd, csr, rs1
    return ()


def _shorten(parts: tuple[str, ...]) -> tuple[str, ...]:
    match parts:
        case "addi", rd, "zero", value:
            return "li", rd, value
        case "addi", rd, source, "0":
            return "mv", rd, source
        case "jal", "zero", target:
            return "j", target
        case "jal", "ra", target:
            return "jal", target
        case ("beq" | "bne") as name, source, "zero", target:
            return f"{name}z", source, target
        case "csrrw", "zero", csr, source:
            return "csrw", csr, source
        case "csrrs", rd, csr, "zero":
            return "csrr", rd, csr
    return parts

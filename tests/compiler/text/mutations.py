"""Ways to spoil a text, for fuzzing the parsers."""

import re

WORDS = [
    *'=,-+*/()[]|%.#;:"\n\r\t\0é\ufeff²x',
    *("+=", "0", "1", "-1", "0x", "1__0", "65536", "4294967296", "9" * 30, "9" * 5000, "(" * 2000),
    *("٣", "%0", "%1", "%99", "none", "true", "i8", "i32", "0x0xi8", "slot99", "\ud800"),
]


def mutated(rng, text):
    """`text` with one to three words or lines dropped, repeated, moved or replaced."""
    for _ in range(rng.choice((1, 1, 2, 3))):
        by_line = rng.random() < 0.2
        parts = text.splitlines(keepends=True) if by_line else re.findall(r"\d+|\w+|\W", text)
        if not parts:
            break
        at = rng.choice([n for n, part in enumerate(parts) if part != " "] or [0])
        alike = [part for part in parts if part.isdigit() == parts[at].isdigit()]
        other = rng.choice(rng.choice((WORDS, alike, alike)))
        parts[at] = rng.choice(("", other, other, other, f"{parts[at]} {other}"))
        text = "".join(parts[: at + 1] if rng.random() < 0.03 else parts)
    return text


def as_typed(text):
    """The bytes of files that must all mean what `text` does."""
    spaced = re.sub(r"(?<!\+)=", " = ", text).replace(",", " , ")
    return {
        "crlf": text.replace("\n", "\r\n").encode(),
        "cr": text.replace("\n", "\r").encode(),
        "bom": text.encode("utf-8-sig"),
        "utf-16": text.replace("\n", "\r\n").encode("utf-16"),
        "tabs": text.replace(" ", "\t").encode(),
        "pasted spaces": text.replace(" ", "\xa0").encode(),
        "spaced": spaced.encode(),
        "no last newline": text.rstrip().encode(),
        "comments": text.replace("\n", " ; a=1\n\n// caf\xe9\n  # [\n").encode("latin-1"),
    }

"""The figures of docs/formats.md. Each module measures one table, and rewrites it there."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from tilemac_spec.config import Config

from ..run import markdown, write_section

PAGE = Path(__file__).parents[2] / "docs" / "formats.md"
ALL_OPTIONS = Config(bf16=True, int4=True, sparse=True)


def publish(name: str, headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print a table, and put it between the page's markers of that name."""
    print(table := markdown(headings, rows))
    write_section(PAGE, name, table)

"""The schema of saved programs covers the classes that it stores, whatever their names."""

import dataclasses
import enum
import inspect
import io
import json
import typing
import zipfile
from pathlib import Path

import pytest

from tests.released.write import schema_table
from tilemac.compiler.graph.nest_fusion import Insert
from tilemac.compiler.graph.shuffles import Shuffle
from tilemac.saved import archive
from tilemac.saved.contents import Saved
from tilemac.saved.schema import ENUMS, RECORDS, Record
from tilemac_spec.config import Config

RELEASED = Path(__file__).parents[1] / "released"
SAMPLES = sorted(RELEASED.glob("programs-v*/*.tmc"))
PLAIN_KINDS = {"float", "bytes", "dtype", "array", "scalar", "dict"}
KERNELS = [path for path in SAMPLES if path.stem == "kernel"]


def classes_in(hint, found):
    """Every enum, dataclass and NamedTuple that a value of this type can hold."""
    for part in typing.get_args(hint):
        classes_in(part, found)
    if inspect.isclass(hint) and hint not in found:
        if issubclass(hint, enum.Enum):
            found.add(hint)
        elif dataclasses.is_dataclass(hint) or hasattr(hint, "_fields"):
            found.add(hint)
            for part in (*fields_of(hint).values(), *hint.__subclasses__()):
                classes_in(part, found)
    return found


def fields_of(cls):
    hints = typing.get_type_hints(cls)
    return {name: hints[name] for name in inspect.signature(cls).parameters}


def test_every_class_that_a_program_can_hold_has_a_line_in_the_schema():
    declared = [*ENUMS.values(), *(record.cls for record in RECORDS.values())]
    # The compiler makes these of a Concat. No graph may hold one.
    internal = {Insert, Shuffle}
    held = classes_in(Saved, set(internal)) - internal
    bases = {cls for cls in held if cls.__subclasses__() and cls not in declared}
    assert set(declared) == held - bases
    assert len(set(declared)) == len(declared)
    assert not ({*ENUMS} & {*RECORDS} or {*ENUMS, *RECORDS} & PLAIN_KINDS)


@pytest.mark.parametrize("kind", RECORDS)
def test_a_record_has_the_fields_of_its_class(kind):
    record = RECORDS[kind]
    assert sorted(record.attributes.values()) == sorted(fields_of(record.cls))


def test_the_schema_has_only_grown_since_its_samples_were_written():
    old, new = json.loads((RELEASED / "programs-v2" / "schema.json").read_text()), schema_table()
    for kind, names in old.items():
        assert set(names) <= set(new[kind]), kind
        if kind in RECORDS:
            assert set(new[kind]) - set(names) <= RECORDS[kind].added.keys(), kind


def stored(saved):
    archive.write(saved, file := io.BytesIO())
    with zipfile.ZipFile(file) as written:
        return {name: written.read(name) for name in written.namelist()}


@pytest.mark.parametrize("path", SAMPLES, ids=lambda p: f"{p.parent.name}/{p.stem}")
def test_a_program_is_the_same_after_saving_it_again(path, tmp_path):
    with (tmp_path / "again.tmc").open("wb") as file:
        archive.write(archive.read(path), file)
    assert stored(archive.read(tmp_path / "again.tmc")) == stored(archive.read(path))


@pytest.mark.parametrize("path", KERNELS, ids=lambda p: p.parent.name)
def test_a_config_survives_new_names_new_defaults_and_new_fields(path, monkeypatch):
    old = [dataclasses.asdict(build.config) for build in archive.read(path).builds]
    assert (old[0]["rows"], old[0]["accumulator_rows"]) == (16, 1024)
    attributes, added = RECORDS["config"].attributes, RECORDS["config"].added
    fields = [(f"new_{name}", hint, 3) for name, hint in fields_of(Config).items()]
    later = dataclasses.make_dataclass("Later", [*fields, ("banks", int, 8)], bases=(Blank,))
    spelled = {name: f"{name}=new_{attribute}" for name, attribute in attributes.items()}
    always = " ".join(text for name, text in spelled.items() if name not in added)
    record = Record(later, always, {spelled[name]: added[name] for name in added} | {"banks": 1})
    monkeypatch.setitem(RECORDS, "config", record)
    new = [vars(build.config) for build in archive.read(path).builds]
    assert new == [{f"new_{k}": v for k, v in config.items()} | {"banks": 1} for config in old]


class Blank:
    """Passes for a Config where a field's type is checked."""

    __class__ = Config

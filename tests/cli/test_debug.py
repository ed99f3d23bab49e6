import io
import re

import numpy as np
import pytest

import tilemac as tm
from tilemac.tools.recording import Recorder
from tilemac_spec.commands import Fill, Load, Scratchpad
from tilemac_spec.encoding import encode

A = np.arange(-12, 12, dtype=np.int8).reshape(6, 4)
B = np.arange(16, dtype=np.int8).reshape(4, 4)
ON_BOTH = pytest.mark.parametrize("device", ["--device=sim", "--device=model"])


@pytest.fixture
def debug(cli, tmp_path, monkeypatch):
    """Runs commands from a pipe on A @ B, or on `inputs`."""
    monkeypatch.chdir(tmp_path)
    np.save("a.npy", A)
    np.save("b.npy", B)

    def run(commands, *options, inputs=("a.npy", "b.npy")):
        monkeypatch.setattr("sys.stdin", io.StringIO(commands.replace("; ", "\n")))
        return cli("debug", *inputs, "--config=tiny", *options)

    return run


def matrices(text):
    """Each matrix that was printed."""
    found = re.findall(r"(?:^ +\w+:  .*\n)+", text, re.MULTILINE)
    return [[list(map(int, row.split()[1:])) for row in rows.splitlines()] for rows in found]


def finished(text):
    return re.findall(r"command (\d+:\d+) finished: (\w+)", text)


@ON_BOTH
def test_stepping_shows_each_commands_work(debug, device):
    run = debug("p accumulators 0 6; s 2; p activations 0 6; p weights 0 4; s; p; s; p; s", device)
    assert (run.status, run.err) == (0, "")
    kinds = ["Load", "Load", "Matmul", "Store"]
    assert finished(run.out) == [(f"1:{place}", kind) for place, kind in enumerate(kinds)]
    product = (A.astype(int) @ B).tolist()
    assert matrices(run.out) == [[[0] * 4] * 6, A.tolist(), B.tolist(), product, product]
    assert run.out.endswith("its result equals NumPy's.\n")


@ON_BOTH
def test_breakpoints(debug, device):
    slots = re.findall(r"slot \d at (\w+)", debug("list", device).out)
    for commands, places in {
        "break 2; c; c": ["1:2"],
        "break 1:3; break 2:0; c; c": ["1:3"],
        "B LOAD  # any of them; c; c; c": ["1:0", "1:1"],
        "break 0; break store; delete 1; c; c": ["1:3"],
        f"watch {slots[1]}; c; c": ["1:1"],
        f"watch {int(slots[2], 16) + 95} 9; c; c": ["1:3"],
        f"watch {int(slots[2], 16) + 96} 9; c": [],
    }.items():
        assert [place for place, _ in finished(debug(commands, device).out)] == places, commands
    run = debug(f"c; p memory {slots[0]} 3 2 8; p memory32 {slots[2]} 1 3; step; break", device)
    assert matrices(run.out) == [A[::2, :2].tolist(), (A.astype(int) @ B)[:1, :3].tolist()]
    assert "nothing more to run" in run.out
    assert run.out.endswith("There are no breakpoints.\n")


def test_stopping_changes_no_cycle(debug):
    ends = [
        re.findall(r"\[cycle (\d+)\] command 1:3", debug(commands).out)
        for commands in ("break 3; c", "s; firmware; s; signal; s; list; s")
    ]
    assert ends[0] == ends[1] != []


def test_the_firmware_is_traced_from_reset_with_its_lines(debug):
    lines = debug("firmware all; quit").out.splitlines()
    assert lines[3].startswith("start.S:")
    assert lines[4].split()[1] == "0x0000"
    at = lines.index(next(line for line in lines if "turn.owner->take" in line))
    assert lines[at].startswith("main.c:")
    assert " lw " in "".join(lines[at + 1 : at + 3])
    assert "has ended" not in lines[-1]


@ON_BOTH
def test_a_recording_stops_at_its_fault(debug, device, tmp_path):
    recorder = Recorder("model?memory=1MiB", "tiny")
    with recorder.device as opened:
        opened.matmul(A, B)
        context = opened._context
        fill = Fill(target=Scratchpad.PARAMETER, local=0, length=8, value=1)
        load = Load(target=Scratchpad.WEIGHT, local=4095, length=2, slot=0)
        with pytest.raises(tm.DeviceFault):
            context.submit(context.load(encode([fill, load])), [context.allocate(64)]).wait()
    recorder.recording.save(tmp_path / "run.zip")
    lockstep = ["--lockstep"] * device.endswith("sim")
    run = debug("continue; print weights 0 4", device, *lockstep, inputs=["run.zip"])
    assert run.status == 1
    assert "submission 2 faulted: OUTSIDE_SCRATCHPAD at command 1, address 0xfff" in run.out
    assert matrices(run.out) == [B.tolist()]
    assert "first differ" not in run.out


def test_floats_are_printed_shortly_and_then_their_reductions(cli, tmp_path):
    recorder = Recorder("model?memory=1MiB", "transformer")
    with recorder.device as opened:
        opened.execute(
            "floatvector a=column c=0.1 columns=3 to_scratchpad=true reduction=sum reduced=64"
        )
    recorder.recording.save(path := tmp_path / "run.zip")
    run = cli("debug", path, "--device=model", "-xbreak floatvector", "-xc", "-xp", "-xc")
    assert run.status == 0
    assert re.findall(r"0x\w+:  (.*)", run.out) == ["0.0  0.1  0.2", "0.3"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_script_as_editors_save_it(debug, tmp_path, encoding):
    (tmp_path / "steps").write_bytes("# é\r\n\r\n  step 2 \r\nstop\r\n".encode(encoding))
    run = debug("", "--device=model", "-x", "step", "--script=steps")
    assert len(finished(run.out)) == 3
    assert (run.status, "steps, line 4: there is no command 'stop'" in run.err) == (1, True)


def test_at_a_terminal_a_mistake_ends_nothing(debug, cli, monkeypatch):
    typed = io.StringIO("help\nstep x\n\n\n")
    typed.isatty = lambda: True
    monkeypatch.setattr("sys.stdin", typed)
    run = cli("debug", "--shape=4,4,4", "--config=tiny")
    assert (run.status, len(finished(run.out))) == (0, 2)
    assert "error: COUNT must be a whole number from 1" in run.out
    assert "watch ADDRESS [BYTES]\n" in run.out


@pytest.mark.parametrize(
    ("commands", "options", "said"),
    [
        ("print", [], "no command has finished yet"),
        ("print weight", [], "'weight' is not one of activations, weights"),
        ("print accumulators 125", [], "reaches accumulator row 0x84, and the last is 0x7f"),
        ("print memory 0 99999 99999", [], "too many to print"),
        ("break conv", [], "neither a number nor one of load, fill, matmul, store"),
        ("step 1 2", [], "too many words; write step [COUNT]"),
        ("watch", [], "ADDRESS must be a whole number"),
        ("list 4", [], "has commands 0 to 3, not 4"),
        ("delete 1", [], "there is no breakpoint 1"),
        ("signal", [], "the model has no signals"),
        ("firmware", [], "the model runs no firmware"),
        ("signal nothing", ["--device=sim"], "keeps no signal named 'nothing'"),
        ("", ["--lockstep"], "needs --device sim"),
        ("", ["--device=cocotb"], "cannot see inside cocotb"),
        ("", ["--device=sim?board=ulx3s-85f"], "cannot see inside sim?board=ulx3s-85f"),
        ("", ["--shape=1,1,1"], "give one thing to debug"),
    ],
)
def test_mistakes_are_named(debug, commands, options, said):
    run = debug(commands, "--device=model", *options)
    assert (run.status, said in run.err) == (1, True), run.err

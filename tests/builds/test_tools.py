import io
import sys
import time

import pytest

from tilemac_build import BuildError, process, progress, tools
from tilemac_sim.rtl.build import preferred_simulator


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("echo 'x.c:3: oops'; exit 2", "compiling failed:\nx.c:3: oops"),
        ("exit 2", "exit status 2"),
        ("kill -9 $$", "may be out of memory"),
        ("seq 1000; exit 1", r"(?s):\n1\n.*\n\.\.\.\n.*\n1000$"),
    ],
)
def test_a_failed_tool_explains_itself(script, message):
    with pytest.raises(BuildError, match=message):
        process.run(["sh", "-c", script], what="compiling")


def test_a_tool_that_hangs_or_is_missing_is_named():
    with pytest.raises(BuildError, match=r"napping did not finish in 0\.1 seconds"):
        process.run(["sleep", "600"], what="napping", timeout=0.1)
    with pytest.raises(BuildError, match="cannot run no-such-tool"):
        process.run(["no-such-tool"], what="compiling")


def test_outputs_come_in_the_order_of_their_commands():
    commands = [["sh", "-c", f"sleep 0.0{9 - index}; echo {index}"] for index in range(5)]
    assert process.run_all(commands, what="counting") == [f"{index}\n" for index in range(5)]


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (None, "was not found"),
        ("echo Verilator 5.006 2023-01-22", "is version 5.006"),
        ("exit 127", "does not run"),
        ("echo 'perl: warning: Setting locale failed.'; echo Verilator 5.100", None),
    ],
)
def test_only_a_usable_verilator_is_used(script, message, empty_cache, tmp_path, monkeypatch):
    if script:
        (tmp_path / "verilator").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "verilator").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert preferred_simulator() == ("cxxrtl" if message else "verilator")
    if message:
        with pytest.raises(BuildError, match=f"{message}.*tilemac tools install"):
            tools.verilator()


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_shows_only_on_a_terminal_and_as_plain_text(terminal, monkeypatch):
    screen = io.StringIO()
    screen.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "DELAY_SECONDS", 0)
    with progress.task("outer"), progress.task("[/bold] inner", total=4) as inner:
        inner.advance()
        deadline = time.monotonic() + (60 if terminal else 0.1)
        while "25%" not in screen.getvalue() and time.monotonic() < deadline:
            time.sleep(0.02)
    assert ("[/bold] inner" in screen.getvalue()) == terminal
    assert progress._display is None

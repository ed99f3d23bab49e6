import errno
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tilemac_build import BuildError, cache, process

pytestmark = pytest.mark.usefixtures("empty_cache")

#: Builds an entry through a tool that starts a child of its own, and waits to be let go.
BUILDER = """
import sys
from tilemac_build import cache, process

TOOL = 'echo x >> builds; (while [ ! -e go ]; do sleep 0.05; done) & echo $! > p; mv p pid; wait'

def build(folder):
    (folder / "result").write_text("half")
    process.run(["sh", "-c", TOOL], what="waiting", timeout=300)
    (folder / "result").write_text("whole")

print("started", flush=True)
print((cache.entry("thing", "key", build, label="a thing") / "result").read_text())
"""


class Thing:
    builds = 0

    def get(self, key="key"):
        return cache.entry("thing", key, self.build, label="a thing")

    def build(self, folder):
        self.builds += 1
        (folder / "result").write_text("whole")


def eventually(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().split()[2] != "Z"
    except OSError:
        return False


@pytest.fixture
def start_builder(tmp_path):
    def start():
        builder = subprocess.Popen(
            [sys.executable, "-c", BUILDER],
            cwd=tmp_path,
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            # A shell's background job inherits SIGINT ignored.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        assert builder.stdout.readline() == "started\n"
        eventually((tmp_path / "pid").exists)
        return builder

    yield start
    (tmp_path / "go").touch()


def test_builds_once_for_each_key():
    thing = Thing()
    assert thing.get() == thing.get() != thing.get("other")
    assert thing.builds == 2


def test_digest_follows_names_and_content_but_not_place(tmp_path):
    for name in ("one", "two"):
        (tmp_path / name / "inner").mkdir(parents=True)
        (tmp_path / name / "inner" / "a.c").write_text("int a;")
    for litter in ("a.c~", ".a.c.swp", "#a.c#"):
        (tmp_path / "two" / litter).write_text("litter")
    original = cache.digest(tmp_path / "one")
    assert cache.digest(tmp_path / "two") == original
    (tmp_path / "one" / "inner" / "a.c").write_text("int b;")
    (tmp_path / "two" / "inner" / "a.c").rename(tmp_path / "two" / "inner" / "b.c")
    assert len({original, cache.digest(tmp_path / "one"), cache.digest(tmp_path / "two")}) == 3
    assert cache.digest("ab", "c") != cache.digest("a", "bc")


@pytest.mark.parametrize("name", ["result", cache.MANIFEST])
@pytest.mark.parametrize("content", [None, b"", b"who", b"whale", b"[]", b"\xff\xfe"])
def test_a_damaged_entry_heals(name, content):
    thing = Thing()
    path = thing.get() / name
    path.unlink() if content is None else path.write_bytes(content)
    assert [entry.intact for entry in cache.entries()] == [False]
    assert (thing.get() / "result").read_text() == "whole"
    assert thing.builds == 2


def test_two_processes_share_one_build(start_builder, tmp_path):
    builders = [start_builder(), start_builder()]
    (tmp_path / "go").touch()
    assert [builder.communicate(timeout=120)[0] for builder in builders] == ["whole\n"] * 2
    assert (tmp_path / "builds").read_text() == "x\n"


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_build_leaves_no_process_and_a_usable_cache(how, start_builder, tmp_path):
    builder = start_builder()
    grandchild = int((tmp_path / "pid").read_text())
    assert is_running(grandchild)
    builder.send_signal(how)
    builder.communicate(timeout=120)
    eventually(lambda: not is_running(grandchild))
    assert cache.entries() == []
    folder = Thing().get()
    assert (folder / "result").read_text() == "whole"
    assert list(folder.parent.iterdir()) == [folder]


def test_waiting_for_another_process_times_out(start_builder, monkeypatch):
    start_builder()
    monkeypatch.setattr(cache, "LOCK_TIMEOUT_SECONDS", 0.1)
    with pytest.raises(BuildError, match="another process has been building a thing"):
        Thing().get()


def test_prune_takes_the_old_and_the_damaged_and_spares_a_running_build(start_builder, tmp_path):
    old, damaged, fresh = (Thing().get(key) for key in ("old", "damaged", "fresh"))
    os.utime(old / cache.MANIFEST, (0, 0))
    (damaged / "result").unlink()
    builder = start_builder()
    assert {entry.path for entry in cache.prune(3600)} == {old, damaged}
    assert [entry.path for entry in cache.entries()] == [fresh]
    (tmp_path / "go").touch()
    assert builder.communicate(timeout=120)[0] == "whole\n"


def copy_to_full_disk(folder):
    (folder / Path(__file__).name).symlink_to("/dev/full")
    shutil.copytree(
        Path(__file__).parent, folder, dirs_exist_ok=True, copy_function=shutil.copyfile
    )


@pytest.mark.parametrize(
    "build",
    [
        lambda folder: Path("/dev/full").write_text("x"),
        copy_to_full_disk,
        lambda folder: process.run(
            [sys.executable, "-c", "open('/dev/full', 'wb', 0).write(b'x')"], what="a tool"
        ),
    ],
)
def test_a_full_disk_is_named_and_leaves_nothing(build, empty_cache):
    with pytest.raises(BuildError, match=r"caché is full.*tilemac cache prune"):
        cache.entry("thing", "key", build, label="a thing")
    assert list((empty_cache / "builds").iterdir()) == []


def test_a_read_only_cache_serves_what_it_has_and_names_the_cause_of_a_miss(monkeypatch):
    folder = Thing().get()

    def refuse(path, *_, **__):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS), str(path))

    # Permissions would not stop root, whom many CI containers run as.
    for function in ("mkdir", "utime", "open"):
        monkeypatch.setattr(os, function, refuse)
    assert Thing().get() == folder
    with pytest.raises(BuildError, match=r"Read-only file system.*TILEMAC_CACHE"):
        Thing().get("other")


def test_a_cache_that_is_a_file_is_named(empty_cache):
    empty_cache.write_text("mine")
    with pytest.raises(BuildError, match="cannot be written"):
        Thing().get()
    assert empty_cache.read_text() == "mine"

import contextlib
from types import SimpleNamespace

from tilemac.driver import timeout


def test_the_timeout_starts_again_on_progress():
    clock = iter([0, 10, 20, 30, 31])
    transport = SimpleNamespace(now=lambda: next(clock), timeout=10, tick="cycles")
    with timeout.Timeout(transport, "Waiting") as wait:
        assert [wait.expired(sign) for sign in "abbb"] == [False, False, False, True]


def test_a_long_wait_is_shown_until_it_ends(monkeypatch):
    shown = []

    @contextlib.contextmanager
    def task(description):
        yield SimpleNamespace(describe=shown.append)
        shown.append("gone")

    monkeypatch.setattr(timeout.progress, "task", task)
    monkeypatch.setattr(timeout, "_UNSHOWN_SECONDS", -1)
    clock = iter([500, 1500, 2500])
    transport = SimpleNamespace(now=lambda: next(clock), timeout=10, tick="cycles")
    with timeout.Timeout(transport, "Waiting") as wait:
        wait.expired()
        wait.expired()
    assert shown == ["Waiting: 1,000 cycles", "Waiting: 2,000 cycles", "gone"]

from types import SimpleNamespace

from masksift.runtime import progress


def test_the_wait_for_the_first_item_does_not_count_towards_the_time_left(monkeypatch):
    clock, lines = iter([0, 300, 330]), []
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: next(clock)))
    monkeypatch.setattr(progress, "say", lines.append)
    assert list(progress.track("ab", "Reading", 4)) == ["a", "b"]
    assert lines == ["Reading 2/4, ETA 0:01:00"]

"""What commit 7a2b670 released. Adding passes and removing fails. Never regenerate its list."""

from pathlib import Path

from tests.released.surface import signature, surface

RELEASED = set((Path(__file__).parent / "7a2b670.txt").read_text("utf-8").splitlines())


def test_all_that_was_released_remains():
    assert sorted(RELEASED - surface()) == []


def test_only_an_optional_argument_at_the_end_is_a_harmless_change():
    def keeps(changed):
        return set(signature("f", lambda a, b=1: 0)) <= set(signature("f", changed))

    assert keeps(lambda a, b=1, c=2: 0)
    breaks = (lambda a: 0, lambda a, b=2: 0, lambda a, c=2, b=1: 0, lambda a, b=1, *, c: 0)
    assert not any(map(keeps, breaks))

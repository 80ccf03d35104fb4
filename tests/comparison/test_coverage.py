"""The quick, seeded cells of each part of the coverage grid, and the grid's own arithmetic."""

import numpy as np
import pytest

from scripts.coverage.grid import StudyDesign, alarm, interval, simulate
from scripts.coverage.page import PAGE, page
from scripts.coverage.parts import parts

QUICK = [
    pytest.param(part.trial, design, repetitions, id=f"{name}: {design}")
    for name, part in parts().items()
    for design, repetitions in part.QUICK.items()
]


@pytest.mark.parametrize(("trial", "design", "repetitions"), QUICK)
def test_intervals_cover_and_tests_keep_their_level(trial, design, repetitions):
    summaries = simulate(trial, design, repetitions)
    assert any(summary.printed for summary in summaries)
    assert [summary for summary in summaries if not summary.holds] == []


def test_the_grid_tells_sound_statements_from_unsound_ones():
    def trial(design, rng):
        estimate = rng.normal()
        yield interval("sound", estimate - 1.96, estimate + 1.96, 0, estimate)
        yield interval("narrow", estimate - 1.4, estimate + 1.4, 0, estimate)
        yield interval("unprinted", np.nan, np.nan, 0)
        yield alarm("eager", estimate > 1)

    sound, narrow, unprinted, eager = simulate(trial, StudyDesign(), 500)
    assert (sound.holds, narrow.holds, eager.holds, unprinted.printed) == (True, False, False, 0)
    assert sound.width == pytest.approx(3.92) and abs(sound.bias) < 0.15


def test_the_manuals_page_shows_the_stored_results():
    assert PAGE.read_text(encoding="utf-8") == page()

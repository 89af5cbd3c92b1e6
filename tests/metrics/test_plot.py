import io
import math
from concurrent.futures import ThreadPoolExecutor

import pytest
from matplotlib.figure import Figure
from matplotlib.image import imread

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.metrics.plot import MAX_PANELS, render
from mlagents_mcp.metrics.reader import read_curves
from mlagents_mcp.metrics.series import EMPTY, ENTROPY, LESSON_PREFIX, REWARD, Curves, Series
from mlagents_mcp.metrics.smoothing import band, smoothed
from support.events import write_events


def series(*values):
    steps = [500_000 * (n + 1) for n in range(len(values))]
    return Series(steps, values, steps)


def run(*values):
    return Curves({REWARD: series(*values)})


@pytest.fixture
def draw(monkeypatch):
    """Renders, checks the image, and returns the figure behind it."""
    figures, save = [], Figure.savefig

    def keeping(figure, *args, **kwargs):
        figures.append(figure)
        save(figure, *args, **kwargs)

    def drawing(curves, keys=(REWARD,), groups=None, title="Title"):
        assert imread(io.BytesIO(render(curves, keys, groups, 0.6, title))).shape[1] == 1100
        return figures[-1]

    monkeypatch.setattr(Figure, "savefig", keeping)
    return drawing


def legend(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


def test_smoothing_is_debiased_and_passes_over_nan():
    assert smoothed(series(4, math.nan, 1), 0.5).smooth.tolist() == [4, 2]
    assert smoothed(series(4, 1), 0).smooth.tolist() == [4, 1]
    assert smoothed(series(4, 2), 1).smooth[-1] == pytest.approx(3, abs=0.01)


def test_a_band_covers_only_the_steps_that_all_seeds_reached():
    seeds = band([smoothed(series(0, 2), 0), smoothed(series(2, 6, 9), 0)])
    assert [column.tolist() for column in seeds] == [[5e5, 1e6], [1, 4], [0, 2], [2, 6]]


def test_each_metric_has_a_panel_with_raw_and_smooth_curves_and_short_steps(draw):
    reward, entropy = draw({"a": run(0, 1, 0, 1)}, [REWARD, ENTROPY]).axes
    raw, smooth = reward.lines
    assert list(raw.get_ydata()) == [0, 1, 0, 1] != list(smooth.get_ydata())
    assert "1.2M" in [label.get_text() for label in reward.get_xticklabels()]
    assert entropy.texts[0].get_text() == "no values to draw"


def test_resumes_and_lessons_are_marked_but_not_overwritten_launches(tmp_path, draw):
    for steps in ([1, 2, 3], [4, 5], [3, 4, 5, 6]):
        write_events(tmp_path, [(step, {REWARD: step, LESSON_PREFIX + "x": step // 5}) for step in steps])
    figure = draw({"a": read_curves(tmp_path)}, [REWARD, LESSON_PREFIX + "x"])
    assert [list(line.get_xdata()) for line in figure.axes[0].lines if line.get_linestyle() == "None"] == [[3], [5]]
    assert legend(figure) == ["a", "resumed", "lesson changed"]


def test_seeds_become_one_entry_with_a_band(draw):
    figure = draw({"a": run(0, 1), "b": run(2, 3, 4), "c": run(1)}, groups={"ppo": ["a", "b"]})
    assert legend(figure) == ["ppo (n=2)", "c", "range of seeds"]
    assert len(figure.axes[0].collections) == 1


def test_names_stay_text(draw):
    names = ["$(rm x) $\\frac$", "_hidden", "café", "走る", "歩く", "🙂\n", "long" * 99]
    labels = legend(draw({name: run(1, 2) for name in names}, names, title="$^$ 走る" * 40))
    assert labels[:3] == names[:3]
    assert len(set(labels)) == len(names)


@pytest.mark.parametrize("curves", [{}, {"a": EMPTY}, {"a": run(math.nan, math.inf)}])
def test_nothing_to_draw_is_said(draw, curves):
    assert draw(curves).axes[0].texts[0].get_text() == "no values to draw"


def test_a_single_point_is_visible(draw):
    assert draw({"a": run(3e38)}).axes[0].lines[-1].get_marker() == "o"


def test_the_legend_of_many_runs_is_cut_short(draw):
    figure = draw({f"trial-{n}": run(n, 0) for n in range(100)})
    assert (len(figure.axes[0].lines), legend(figure)[-1]) == (100, "70 more")


def test_too_many_metrics_are_refused():
    with pytest.raises(Failure, match=str(MAX_PANELS)):
        render({}, [REWARD] * (MAX_PANELS + 1), None, 0, "")


def test_threads_draw_the_same_picture():
    with ThreadPoolExecutor(3) as pool:
        assert len(set(pool.map(lambda _: render({"a": run(1, 2)}, [REWARD], None, 0.5, "t"), range(3)))) == 1

import time

import numpy as np
import pytest

from edgeguard_runtime.sources.neighbours import in_range, nearest


@pytest.mark.parametrize("spread_m", [15, 100, 500, 3000])
def test_against_all_pairs(spread_m):
    rng = np.random.default_rng(spread_m)
    tick = np.sort(rng.integers(0, 4, 500)) * 10**9
    x, y = rng.normal([[-40], [5e6]], spread_m, (2, 500))
    x[::50] = np.nan
    distance = np.hypot(x - x[:, None], y - y[:, None])
    distance[(tick != tick[:, None]) | np.eye(500, dtype=bool) | np.isnan(distance)] = np.inf

    source, target = nearest(tick, x, y)
    expected = np.sort(distance)[:, :8]
    assert target.tolist() == np.nonzero(expected <= 300)[0].tolist()
    np.testing.assert_allclose(distance[source, target], expected[expected <= 300], atol=1e-3)

    count, total = in_range(tick, x, y, np.full(500, 2.0))
    assert (np.isnan(count) == np.isnan(x)).all()
    inner, outer = ((distance < reach).sum(1) for reach in (255, 345))
    assert ((inner <= count) & (count <= outer))[~np.isnan(x)].all()
    np.testing.assert_array_equal(total, 2 * count)


def test_more_ticks_than_a_block_holds():
    tick = np.arange(60_000) // 3
    source, target = nearest(tick, np.arange(60_000) % 3 * 10.0, np.zeros(60_000))
    assert len(source) == 120_000
    assert (tick[source] == tick[target]).all()


@pytest.mark.parametrize("spread_m", [0, 2, 60])
def test_a_crowd_costs_no_square(spread_m):
    x, y = np.random.default_rng(0).normal(0, spread_m, (2, 30_000))
    tick, start = np.zeros(30_000, np.int64), time.process_time()
    source, target = nearest(tick, x, y)
    in_range(tick, x, y, x)
    assert time.process_time() - start < 3
    assert (np.bincount(target) == 8).all()
    assert (source != target).all()

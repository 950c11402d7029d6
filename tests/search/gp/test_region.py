import numpy as np

from parbo.search.gp.layout import Layout
from parbo.search.gp.maximiser import ranked_candidates
from parbo.search.gp.model import Surrogate
from parbo.search.gp.region import Region

LAYOUT = Layout([np.inf] * 2, [False] * 2, snap=np.array)


def ripples(points):  # fine near the optimum, and absent elsewhere
    offsets = points - 0.3
    closeness = np.exp(-np.sum(offsets**2, axis=1) / 0.001)
    return 50 * np.sum(offsets**2, axis=1) ** 0.5 - closeness * np.sin(400 * offsets[:, 0])


def test_a_region_resolves_detail_that_the_whole_model_misses_and_is_searched_alone():
    rng = np.random.default_rng(0)
    near = 0.3 + rng.uniform(-0.01, 0.01, (160, 2))
    points, unseen = np.vstack([rng.random((50, 2)), near[:60]]), near[60:]
    data = points, ripples(points), np.ones(len(points), dtype=bool)
    region = Region(LAYOUT, "matern52")
    local, whole = (
        region.update(*data),
        Surrogate(LAYOUT, "matern52", is_focused=True).update(*data),
    )

    def error(gp):
        return np.abs(gp.warp.undo(gp.posterior.mean(unseen)) - ripples(unseen)).mean()

    assert error(local) < error(whole)
    scales, layout = local.length_scales, region.layout
    found = ranked_candidates(lambda x: x.sum(axis=1), local.leaders, scales, layout, rng, np.any)
    assert np.abs(found - 0.3).max() < 0.02

import numpy as np

from parbo.search.gp.layout import Layout
from parbo.search.gp.maximiser import Maximiser
from parbo.search.gp.model import Observations, Surrogate
from parbo.search.gp.region import Region

LAYOUT = Layout([np.inf] * 2, [False] * 2, snap=np.array)


def ripples(points):  # fine near the optimum, and absent elsewhere
    offsets = points - 0.3
    closeness = np.exp(-np.sum(offsets**2, axis=1) / 0.001)
    return 50 * np.sum(offsets**2, axis=1) ** 0.5 - closeness * np.sin(400 * offsets[:, 0])


def test_a_region_resolves_detail_that_the_whole_model_misses_and_is_searched_alone():
    rng = np.random.default_rng(0)
    near = 0.3 + rng.uniform(-0.01, 0.01, (160, 2))
    points, unseen = np.vstack([rng.random((39, 2)), near[:60]]), near[60:]
    data = points, ripples(points), np.ones(len(points), dtype=bool)
    region = Region(LAYOUT, "matern52")
    local, whole = (
        region.update(Observations(*data)),
        Surrogate(LAYOUT, "matern52", is_focused=True).update(Observations(*data)),
    )

    def error(gp):
        return np.abs(gp.warp.undo(gp.posterior.mean(unseen)) - ripples(unseen)).mean()

    assert error(local) < error(whole)
    scales, layout = local.length_scales, region.layout
    found = Maximiser(lambda x: x.sum(axis=1), layout, rng, np.any).along_axes(
        local.leaders, scales
    )
    assert np.abs(found - 0.3).max() < 0.02


MIXED = Layout([np.inf, np.inf, np.inf, 2], [False, False, False, True], snap=np.array)


def along_a_valley(count, rng):
    """Points near the diagonal, with the choice at the centre of a cell; and their losses."""
    points = rng.uniform(0.2, 0.8, (count, 1)) + rng.normal(0, 1e-3, (count, 4))
    points[:, 3] = rng.choice([0.25, 0.75], count)
    across = points[:, :2] - points[:, 1:3]
    return points, 1e5 * (across**2).sum(axis=1) + 10 * (points[:, 0] - 0.5) ** 2


def test_a_turned_region_sees_a_narrow_valley_as_round():
    rng = np.random.default_rng(0)
    (points, losses), (unseen, truth) = along_a_valley(300, rng), along_a_valley(300, rng)
    region = Region(MIXED, "matern52")
    gp = region.update(Observations(points, losses, np.ones(300, dtype=bool)))
    assert region.is_turned

    layout = region.layout
    inside = layout.contains(unseen)
    estimates = gp.warp.undo(gp.posterior.mean(unseen[inside]))
    assert np.corrcoef(estimates, truth[inside])[0, 1] > 0.9
    np.testing.assert_allclose(layout.turned_back(layout.turned(points)), points, atol=1e-12)
    assert (layout.turned(points)[:, 3] == points[:, 3]).all()

    maximiser = Maximiser(lambda x: -gp.posterior.mean(x), layout, rng, np.any)
    found = maximiser.in_all_directions(gp.leaders, region.spread)
    assert np.abs(found[:, 0] - found[:, 1]).max() < 0.01 < np.ptp(found[:, 0]) / 10


def test_on_a_rough_objective_the_region_stays_a_box():
    rng, region = np.random.default_rng(0), Region(LAYOUT, "matern52")
    region.update(Observations(rng.random((150, 2)), rng.random(150), np.ones(150, dtype=bool)))
    assert region.is_rough
    assert not region.is_turned


def test_the_region_is_drawn_again_when_none_of_its_rows_can_lead():
    points = np.random.default_rng(0).random((40, 2))
    region, losses = Region(LAYOUT, "matern52"), points[:, 0]
    region.update(Observations(points, losses, np.ones(40, dtype=bool)))
    outside = ~region.layout.contains(points)
    assert len(region.update(Observations(points, losses, outside)).leaders) > 0

import numpy as np

from parbo.search.gp.cloud import Cloud
from parbo.search.gp.layout import Layout

LAYOUT = Layout([np.inf] * 5, [False] * 5, snap=np.array)


def test_a_crowd_in_one_ripple_does_not_capture_the_cloud():
    rng, cloud = np.random.default_rng(0), Cloud(LAYOUT)
    points = rng.normal(0.9, 1e-4, (300, 5))  # better than any point 0.1 from the optimum
    for _ in range(25):
        points = np.vstack([points, cloud.draw(30, rng)])
        losses = np.linalg.norm(points - 0.4, axis=1)
        losses[:300] = 0.1
        cloud.follow(points[np.argsort(losses)])
    assert np.abs(cloud.draw(100, rng).mean(axis=0) - 0.4).max() < 0.05


def test_it_keeps_the_choices_of_the_best_and_moves_a_whole_number_that_they_share():
    layout = Layout([np.inf, 10, 4], [False, False, True], snap=np.array)
    rng, cloud = np.random.default_rng(0), Cloud(layout)
    cloud.follow(np.column_stack([rng.random(50), np.full(50, 0.55), np.full(50, 0.125)]))
    drawn = cloud.draw(500, rng)
    assert set(drawn[:, 2]) == {0.125}
    assert 0.01 < np.mean(np.abs(drawn[:, 1] - 0.55) > 0.05) < 0.2

import GPy
import numpy as np

from parbo.search.gp.paramz_private import gradient_with_priors


def test_the_gradient_is_the_one_that_a_whole_gpy_model_gives():
    points = np.random.default_rng(0).random((8, 2))
    kernel = GPy.kern.RBF(2, ARD=True)
    kernel.variance.set_prior(GPy.priors.Gamma(2, 3), warning=False)
    model = GPy.models.GPRegression(points, points[:, :1], kernel)
    alone = kernel.copy()
    alone.update_gradients_full(model.grad_dict["dL_dK"], points)
    np.testing.assert_allclose(
        gradient_with_priors(alone), -model._grads(model.optimizer_array)[:3]
    )

"""The private names of paramz, GPy's parameter library, that a user's own kernel needs."""

from __future__ import annotations

from typing import Any

from parbo.search.gp.layout import Array


def gradient_with_priors(kernel: Any) -> Array:
    """The kernel's last gradient plus that of its priors, by its `optimizer_array`.

    paramz offers this in public only for a whole model, whose change tracking is slow.
    """
    gradient: Array = kernel._transform_gradients(kernel.gradient + kernel._log_prior_gradients())
    return gradient

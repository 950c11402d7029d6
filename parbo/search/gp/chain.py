"""Hamiltonian Monte Carlo: a walk that visits each vector as often as exp(−cost) says."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from parbo.search.gp.layout import Array

Cost = Callable[[Array], tuple[float, Array]]  # a negative log density, and its gradient

_LEAPS = 4  # of about half a standard deviation each, so that a move forgets most of its start
_FIRST_STEP = 0.5
_GROW, _SHRINK = 1.07, 0.8  # the step, on a move and on a refusal: three in four moves then succeed
_NUDGE = 1e-2  # for the curvature, by finite differences


class Chain:
    """Starts at a mode, and takes its strides in proportion to the width of the density there."""

    def __init__(self, cost: Cost, mode: Array, widest: Array, rng: np.random.Generator) -> None:
        """`widest` has the prior's standard deviations, which bound the strides."""
        self._cost, self._rng, self._step = cost, rng, _FIRST_STEP
        self.vector, (self._value, self._gradient) = mode, cost(mode)
        nudged = np.array([cost(mode + nudge)[1] for nudge in _NUDGE * np.eye(len(mode))])
        hessian = (nudged - self._gradient) / _NUDGE * np.outer(widest, widest)
        curvatures, directions = np.linalg.eigh((hessian + hessian.T) / 2)
        self._strides = widest[:, None] * directions / np.sqrt(np.maximum(curvatures, 1.0))

    def move(self) -> None:
        """Follow a random push by leapfrog steps, and stay there if the energy was kept."""
        momentum = self._rng.standard_normal(len(self.vector))
        vector, value, gradient = self.vector, self._value, self._gradient
        energy = value + momentum @ momentum / 2
        for _ in range(_LEAPS):
            momentum = momentum - self._step / 2 * (gradient @ self._strides)
            vector = vector + self._step * (self._strides @ momentum)
            value, gradient = self._cost(vector)
            if not math.isfinite(value):
                break
            momentum = momentum - self._step / 2 * (gradient @ self._strides)
        if self._accepts(float(value + momentum @ momentum / 2 - energy)):
            self.vector, self._value, self._gradient = vector, value, gradient
            self._step *= _GROW
        else:
            self._step *= _SHRINK

    def switches_to(self, cost: Cost) -> bool:
        """Offer another model of the same vector, and say whether the walk goes on under it."""
        value, gradient = cost(self.vector)
        if not self._accepts(value - self._value):
            return False
        self._cost, self._value, self._gradient = cost, value, gradient
        return True

    def _accepts(self, rise: float) -> bool:
        """Metropolis's rule: with the chance exp(−rise)."""
        return bool(self._rng.exponential() > rise)

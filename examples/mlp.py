"""A dense network in NumPy, with dropout, batch normalization and four optimizers."""

import numpy as np
from scipy.special import expit, softmax

# Each with its slope, in terms of its output.
ACTIVATIONS = {
    "relu": (lambda z: np.maximum(z, 0), lambda y: y > 0),
    "sigmoid": (expit, lambda y: y * (1 - y)),
    "tanh": (np.tanh, lambda y: 1 - y * y),
    "softmax": (lambda z: softmax(z, axis=1), lambda y: 1),  # its slope is in the loss's gradient
}


class Weights:
    def __init__(self, values, optimizer, rate):
        self.values = np.asarray(values, dtype=np.float32)
        self.optimizer, self.rate, self.steps = optimizer, rate, 0
        self.first, self.second = np.zeros((2, *self.values.shape), dtype=np.float32)

    def descend(self, gradient):
        self.steps += 1
        decay = {"adam": 0.999, "rmsprop": 0.9, "adadelta": 0.95}.get(self.optimizer)
        if decay is not None:
            self.second += (1 - decay) * (gradient * gradient + 1e-20 - self.second)
        if self.optimizer == "adam":
            self.first += 0.1 * (gradient + 1e-20 - self.first)
            unbias = (1 - decay**self.steps) ** 0.5 / (1 - 0.9**self.steps)
            gradient = unbias * self.first / (np.sqrt(self.second) + 1e-7)
        elif self.optimizer == "rmsprop":
            gradient = gradient / (np.sqrt(self.second) + 1e-7)
        elif self.optimizer == "adadelta":
            gradient = gradient * np.sqrt((self.first + 1e-6) / (self.second + 1e-6))
            self.first += (1 - decay) * (gradient * gradient + 1e-20 - self.first)
        self.values -= self.rate * gradient


class Layer:
    """Dropout, a matrix, optional batch normalization, an activation."""

    def __init__(self, inputs, training, rng, *, num_units, drop_rate, w_reg, is_batch, activation):
        limit = (6 / (inputs + num_units)) ** 0.5
        self.matrix = Weights(rng.uniform(-limit, limit, (inputs, num_units)), *training)
        self.gain = Weights(np.ones(num_units), *training)
        self.bias = Weights(np.zeros(num_units), *training)
        self.moments = np.float32([[0] * num_units, [1] * num_units])
        self.activate, self.slope = ACTIVATIONS[activation]
        self.rng, self.keep, self.w_reg, self.is_batch = rng, 1 - drop_rate, w_reg, is_batch

    def forward(self, x, learning):
        self.mask = np.float32(1)
        if learning:
            self.mask = np.float32(self.rng.random(x.shape) < self.keep) / self.keep
        self.x = x * self.mask
        z = self.x @ self.matrix.values
        if self.is_batch:
            moments = np.array([z.mean(axis=0), z.var(axis=0)]) if learning else self.moments
            self.moments += 0.1 * (moments - self.moments)
            self.deviation = np.sqrt(moments[1] + 1e-3)
            self.normal = (z - moments[0]) / self.deviation
            z = self.normal * self.gain.values
        self.y = self.activate(z + self.bias.values)
        return self.y

    def backward(self, gradient):
        gradient = gradient * self.slope(self.y)
        self.bias.descend(gradient.sum(axis=0))
        if self.is_batch:
            along = gradient * self.normal
            gradient = gradient - gradient.mean(axis=0) - self.normal * along.mean(axis=0)
            gradient *= self.gain.values / self.deviation
            self.gain.descend(along.sum(axis=0))
        passed_on = gradient @ self.matrix.values.T * self.mask
        self.matrix.descend(self.x.T @ gradient + 2 * self.w_reg * self.matrix.values)
        return passed_on


def forward(layers, x, learning=False):
    for layer in layers:
        x = layer.forward(x, learning)
    return x


def train_epoch(layers, x, labels, batch_size, rng):
    for rows in np.array_split(rng.permutation(len(x)), len(x) // batch_size):
        gradient = forward(layers, x[rows], learning=True).copy()
        gradient[np.arange(len(rows)), labels[rows]] -= 1  # of the cross-entropy
        gradient /= len(rows)
        for layer in reversed(layers):
            gradient = layer.backward(gradient)

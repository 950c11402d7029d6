"""The objective of the sweep files here: a stand-in for your own training run."""

import math
import time


def loss(params):
    time.sleep(1)
    return (math.log10(params["lr"]) + 3) ** 2 + 0.1 * (params["layers"] - 4) ** 2

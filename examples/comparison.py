"""What toy.py, svm.py and network.py share: run samplers over seeds, and draw the best so far."""

import argparse

import numpy as np
from matplotlib.figure import Figure

import parbo


def compare(name, objective, space, samplers, *, trials, seeds, **options):
    parser = argparse.ArgumentParser()
    parser.add_argument("--trials", type=int, default=trials)
    parser.add_argument("--seeds", type=int, default=seeds)
    arguments = parser.parse_args()

    figure = Figure(figsize=(6, 3.6), layout="constrained")
    axes = figure.subplots()
    for sampler in samplers:
        curves = []
        for seed in range(arguments.seeds):
            optimizer = parbo.Optimizer(
                objective,
                space,
                sampler=sampler,
                maximize=True,
                seed=seed,
                path=f"parbo-runs/{name}/{sampler}-{seed}",  # so that a second run only draws
                progress=False,
                **options,
            )
            optimizer.search(num_iter=arguments.trials)
            scores = optimizer.results[1][: arguments.trials]
            # The scores begin at the first trial that did not fail.
            curves.append([scores[0]] * (arguments.trials - len(scores)) + scores)
        low, median, high = np.quantile(curves, [0.25, 0.5, 0.75], axis=0)
        counts = np.arange(1, len(median) + 1)
        axes.step(counts, median, where="post", label=sampler)
        axes.fill_between(counts, low, high, step="post", alpha=0.15)
        print(
            f"{sampler}: median best {median[-1]:.4f} after {len(median)} evaluations", flush=True
        )
    axes.set(title=name, xlabel="evaluations", ylabel="best so far: median and quartiles")
    axes.legend(loc="lower right")
    figure.savefig(f"parbo-runs/{name}.png")
    print(f"The curves are in parbo-runs/{name}.png")

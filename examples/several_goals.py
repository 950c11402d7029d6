"""The trade-off between a decision tree's accuracy and its size."""

from constraints import SPACE, measure

import parbo

if __name__ == "__main__":
    goals = {"accuracy": "max", "leaves": "min"}
    study = parbo.optimize(measure, SPACE, goals=goals, trials=40, workers=0)
    for trial in study.front:
        print(f"{trial.value:.3f} with {trial.metrics['leaves']:.0f} leaves at {trial.params}")

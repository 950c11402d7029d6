"""With a noisy objective, the best observed trial was partly lucky. The model knows better."""

import random

import parbo


def truth(params):
    return (params["dose"] - 13) ** 2 / 100


def measure(params):
    return random.Random(parbo.current_trial().seed).gauss(truth(params), 0.2)


if __name__ == "__main__":
    space = {"dose": parbo.Int(0, 30)}
    study = parbo.minimize(measure, space, trials=60, allow_repeats=True, workers=0, seed=0)
    best, advice = study.best, study.recommend()
    print(f"Observed    {best.value:+.2f} at {best.params}; in truth {truth(best.params):.2f}")
    print(
        f"Recommended {advice.mean:+.2f} ({advice.low:+.2f} to {advice.high:+.2f}) "
        f"at {advice.params}; in truth {truth(advice.params):.2f}"
    )

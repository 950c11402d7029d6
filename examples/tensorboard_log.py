"""Logs each trial to TensorBoard through `callback`. View it with `tensorboard --logdir runs`."""

import math
import time

from tensorboardX import SummaryWriter

import parbo


def loss(params):
    return (math.log10(params["lr"]) + 3) ** 2 + 1 / params["layers"]


def main():
    space = {"lr": parbo.Float(1e-5, 1e-1, log=True), "layers": parbo.Int(1, 6)}
    with SummaryWriter(time.strftime("runs/tensorboard-%Y%m%d-%H%M%S")) as writer:

        def log(trial):  # runs in this process, so the workers need no access to the log
            if trial.state == "done":
                writer.add_scalar("search/loss", trial.value, trial.id)
                writer.add_hparams(dict(trial.params), {"loss": trial.value}, f"trial-{trial.id}")

        study = parbo.minimize(loss, space, trials=20, workers=2, callback=log)
    print(study.best.params, study.best.value)


if __name__ == "__main__":
    main()

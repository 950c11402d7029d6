"""A user's script. It runs each objective directly, with workers=0 and on Ray."""

import argparse
import inspect
import json
import logging
import multiprocessing
import os
import pickle
import random
import subprocess
import sys
import traceback
import warnings
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import plugins  # noqa: F401
import project
from project import CONFIG

import parbo

logging.basicConfig(level=logging.INFO, format="%(levelname)s from %(name)s: %(message)s")
logging.getLogger("quiet").setLevel(logging.ERROR)
warnings.filterwarnings("error", "too deep")
np.seterr(divide="raise")
sys.setrecursionlimit(3000)
log = logging.getLogger("training")
numpy_generator, python_generator = np.random.default_rng(0), random.Random(0)


class Net:
    width = 3


class NamedOnlyInText:
    width = 5


def reads_arguments():
    parser = argparse.ArgumentParser()
    parser.add_argument("--shift")
    return [parser.parse_args().shift, project.options.shift, os.path.basename(sys.argv[0])]


def logs():
    log.info("an epoch is over")
    log.debug("too fine")
    logging.getLogger("quiet").warning("too quiet")
    return log.getEffectiveLevel()


def reads_its_source():
    try:
        return 1 / len([])
    except ZeroDivisionError:
        return [traceback.format_exc(), inspect.getsource(reads_its_source)]


def meets_a_warning_filter():
    warnings.warn("too deep", stacklevel=1)


def divides_by_zero():
    return str(np.ones(1) / 0)


def reads_process_settings():
    return [sys.getrecursionlimit(), os.environ["SET_BY_SCRIPT"], os.getcwd()]


def reads_what_the_script_set_in_a_module():
    return project.describe()


def looks_up_a_class_by_name():
    return globals()["".join(["NamedOnly", "InText"])].width


def pickles_its_class():
    return [pickle.loads(pickle.dumps(Net())).width, Net.__module__]


def widen(net):
    net.width += project.ONE
    return net


def uses_a_spawned_pool():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        net = pool.submit(widen, Net()).result()
    return [type(net) is Net, net.width]


def report_and_look(step, folders):
    parbo.report(step, 1 / step)
    folders.put(parbo.current_trial().id)


def reports_in_children():
    for step, method in enumerate(["fork", "spawn", "forkserver"], 1):
        context = multiprocessing.get_context(method)
        child = context.Process(target=report_and_look, args=(step, ids := context.SimpleQueue()))
        child.start()
        assert ids.get() == parbo.current_trial().id
        child.join()
    return subprocess.call([sys.executable, "-c", "import parbo; parbo.report(4, 0.25)"])


def keeps_a_checkpoint():
    found = os.listdir(parbo.current_trial().folder)
    (parbo.current_trial().folder / "model").write_text("weights")
    return ["model" in found, (parbo.current_trial().folder / "model").read_text()]


def draws():
    return [numpy_generator.random(), python_generator.random()]


def looks_at_slurm():
    return [os.environ.get(name) for name in ("SLURM_JOB_ID", "SLURM_NTASKS", "SLURM_PROCID")]


CASES = {
    case.__name__: case
    for case in (
        *(draws, reads_arguments, logs, reads_its_source, meets_a_warning_filter, divides_by_zero),
        *(reads_process_settings, reads_what_the_script_set_in_a_module, looks_up_a_class_by_name),
        *(pickles_its_class, uses_a_spawned_pool, reports_in_children, keeps_a_checkpoint),
        looks_at_slurm,
    )
}


def objective(params):
    try:
        return {"value": 0, "got": CASES[params["case"]]()}
    except Exception as error:
        return {"value": 0, "got": repr(error)}


def rewind_generators():
    numpy_generator.bit_generator.state = np.random.default_rng(0).bit_generator.state
    python_generator.seed(0)


def run(workers):
    rewind_generators()
    study = parbo.minimize(
        objective,
        {"case": parbo.Choice(list(CASES))},
        enqueue=[{"case": name} for name in CASES],
        sampler="random",
        workers=workers,
        path=f"study{workers}",
        progress=False,
    )
    return {
        trial.params["case"]: {
            "got": trial.error or trial.metrics["got"],
            "steps": study.curve(trial),
            "log": (trial.folder / "output.log").read_text(),
        }
        for trial in study.trials
    }


if __name__ == "__main__":
    os.environ["SET_BY_SCRIPT"] = "yes"
    project.RATE = 0.5
    project.Defaults.depth = 9
    project.load("rows")
    CONFIG["batch"] = 64
    outcomes = {"0": run(0), "1": run(1)}
    rewind_generators()
    outcomes["direct"] = {name: objective({"case": name})["got"] for name in CASES}
    print(json.dumps(outcomes))

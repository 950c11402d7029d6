from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "tensorboard_log.py"


@pytest.mark.extended
def test_every_trial_is_logged_with_its_params(python):
    python(EXAMPLE)
    logs = [path.read_bytes() for path in Path("runs").glob("*/trial-*/events.out.tfevents.*")]
    assert len(logs) == 20
    assert all(b"layers" in log and b"loss" in log for log in logs)

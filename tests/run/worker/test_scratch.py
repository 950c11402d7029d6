import os
import stat
from pathlib import Path

import pytest

from parbo.run.worker.scratch import temp_folder

HOLD = """
import sys, time
from parbo.run.worker.scratch import temp_folder
with temp_folder(sys.argv[1]) as folder:
    print(folder, flush=True)
    time.sleep(1000)
"""


@pytest.mark.slow
def test_a_folder_is_removed_by_the_next_maker_only_once_its_own_is_dead(tmp_path, start):
    stranger = tmp_path / "parbo-results"
    stranger.mkdir()
    maker = start("-c", HOLD, tmp_path)
    left = Path(maker.stdout.readline().strip())
    with temp_folder(str(tmp_path)) as own:
        assert stat.S_IMODE(os.stat(own).st_mode) == 0o700
        assert left.is_dir()
        maker.kill()
        maker.wait()
        with temp_folder(str(tmp_path)):
            assert (left.exists(), os.path.isdir(own)) == (False, True)
    assert list(tmp_path.iterdir()) == [stranger]

import os
import subprocess
import textwrap
from pathlib import Path

import pytest

from support import ROOT

PEERS = Path(os.environ["PEERS"])


@pytest.fixture
def run_in(db):
    """Runs a script, which asserts, with a peer's Python."""
    def run(peer, script, *paths):
        path = os.pathsep.join(map(str, [ROOT / "tests/generate", *paths]))
        done = subprocess.run([PEERS / peer / "bin/python", "-B", "-c", textwrap.dedent(script)],
                              env=os.environ | {"PYTHONPATH": path}, capture_output=True, text=True,
                              timeout=600)
        assert done.returncode == 0, done.stderr[-3000:]
        return done.stdout

    return run

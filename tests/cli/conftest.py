import subprocess
import sys

import pytest


@pytest.fixture
def run(tmp_path):
    """Run the real command in an empty folder, and check its exit code."""

    def run(*arguments, code=0):
        command = [sys.executable, "-m", "tastemaker", *map(str, arguments)]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode == code, result.stderr
        assert "Traceback" not in result.stderr
        return result

    return run

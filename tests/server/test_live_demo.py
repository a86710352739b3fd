import re
import signal
import subprocess
import sys

import httpx
import pytest

COMMAND = [sys.executable, "-m", "tastemaker", "demo", "--live"]


def test_the_printed_verdict_is_on_the_dashboard_until_ctrl_c(tmp_path):
    with subprocess.Popen(
        [*COMMAND, "--keep-serving"], cwd=tmp_path, stdout=subprocess.PIPE, text=True
    ) as demo:
        try:
            said = ""
            while "Ctrl-C" not in said:
                said += demo.stdout.readline() or pytest.fail(f"The demo ended early:\n{said}")
            url = re.search(r"http://127\.0\.0\.1:\d+/", said)[0]
            figures = httpx.get(f"{url}figures", timeout=120, trust_env=False).text
        finally:
            demo.send_signal(signal.SIGINT)
    assert demo.returncode == 0
    assert "simulated" in said and "simulated" in figures
    assert re.search("Verdict: (.*)", said)[1] in figures
    viewers = dict(re.findall(r"^(als|item-knn|user-knn|popular) +([\d,]+)", said, re.MULTILINE))
    viewers = {arm: int(count.replace(",", "")) for arm, count in viewers.items()}
    assert len(viewers) == 4
    assert viewers["als"] / sum(viewers.values()) == pytest.approx(0.1, abs=0.02)
    with pytest.raises(httpx.ConnectError):
        httpx.get(url, trust_env=False)


def test_a_folder_with_other_files_is_left_alone(tmp_path):
    (tmp_path / "model").mkdir()
    done = subprocess.run([*COMMAND, tmp_path], capture_output=True, text=True)
    assert done.returncode == 2 and "holds other files" in done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["model"]

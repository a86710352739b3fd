"""The examples that these tests do not run: for each page, how the example starts, and why."""

_DIAGRAM = "a diagram"
_INSTALLS = "installs packages"
_LARAVEL = "needs a Laravel app"
_YARN = "needs a YARN cluster"

NOT_RUN = {
    "README.md": {
        "make demo": f"{_INSTALLS}; tests/cli runs the demo",
        "make test": "runs these tests",
        "pip install": _INSTALLS,
    },
    "architecture.md": {"sources -> events": _DIAGRAM, "model/\n": _DIAGRAM},
    "collecting.md": {"app -> nginx": _DIAGRAM},
    "dashboard.md": {
        "tastemaker demo --live": "slow, and tests/server/test_live_demo.py runs it",
        "ssh -L": "needs a second machine",
    },
    "deploying.md": {
        "sudo ": "needs root and systemd",
        "printf 'TASTEMAKER_READ_KEY": "writes to /etc",
        "sudoedit ": "writes to /etc",
        "$base = ": _LARAVEL,
    },
    "publishing.md": {"$ids = Cache::get": f"{_LARAVEL}; tests/publish reads the same keys with PHP"},
    "spark.md": {"python -m venv": _INSTALLS, "cp env/bin": _YARN, "PYSPARK_DRIVER_PYTHON=": _YARN},
}

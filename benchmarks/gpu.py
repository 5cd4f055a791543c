"""`make gpu`: the GPU tests, and then the GPU's speed against the CPU's. It installs and downloads nothing."""

import os
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path
from unittest import mock

LIBRARIES = {
    "torch": "torch",
    "timm": "timm",
    "numpy": "numpy",
    "scipy": "scipy",
    "scikit-learn": "sklearn",
    "pandas": "pandas",
    "pillow": "PIL",
    "pillow-heif": "pillow_heif",
    "safetensors": "safetensors",
    "msgspec": "msgspec",
    "cachetools": "cachetools",
    "lazy_loader": "lazy_loader",
    "platformdirs": "platformdirs",
    "pytest": "pytest",
}
"""Each package that it needs, with its module. tests/devices/test_make_gpu.py hides all that these do not bring."""
_TESTS = Path(__file__).parents[1] / "tests/test_gpu.py"


def main() -> int:
    """The tests' exit status. The benchmark runs even if they fail, since a GPU may be hard to come by again."""
    start = time.monotonic()
    if missing := [name for name, module in LIBRARIES.items() if not find_spec(module)]:
        sys.exit(f"Nothing was run: {sys.executable} lacks {', '.join(missing)}.")
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.dict(os.environ, FEWSHOT_HOME=folder, BENCHMARK_SCRATCH=folder, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1"),
    ):
        import pytest

        from benchmarks import devices

        print(devices.machine(), flush=True)
        status = pytest.main([str(_TESTS), "-q", "--durations=3"])
        print("\n| Work | CPU | GPU | Result |\n|---|---|---|---|")
        for row in devices.rows():
            print("| " + " | ".join(row) + " |", flush=True)
    print(f"\nThe GPU tests {'FAILED' if status else 'passed'}. All took {time.monotonic() - start:.0f} s.")
    return status


if __name__ == "__main__":
    sys.exit(main())

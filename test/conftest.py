"""The options of every pytest suite."""

import os
import re
import sys
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

import harness  # noqa: E402

# The built package, for these tests and for the processes that they start.
PACKAGES = str(harness.BIN.parent / "python")
sys.path.insert(0, PACKAGES)
os.environ["PYTHONPATH"] = os.pathsep.join(
    filter(None, [PACKAGES, str(harness.ROOT), os.environ.get("PYTHONPATH")])
)


# The suites that judge numbers, and so hold for any target.
PORTABLE = re.compile(
    r"test_(language(_(?!docs|errors)\w+)?|gemm|(solved_)?examples|ops|cases|attention(_grid)?"
    r"|attention_(backward|varlen)(_grid)?"
    r"|maxsim|sparse_search|sharded_search|fnuz"
    r"|products|microscaling|quantized|narrow_floats|moe(_quantized|_transformers)?)"
)


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the wide sweeps")
    parser.addoption(
        "--target",
        choices=[*harness.OTHER_TARGETS, "sm_86"],
        help="run only the numeric suites, and on this target's emulator",
    )


def pytest_configure(config):
    harness.TARGET = config.getoption("--target") or harness.HOPPER


def _suits_other_targets(item):
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    interprets = "interpreter" in (parameters.get("device"), *item.fixturenames)
    has_clusters = (parameters.get("cluster") or 1) > 1
    return PORTABLE.fullmatch(item.path.stem) and not interprets and not has_clusters


def pytest_collection_modifyitems(config, items):
    def is_wanted(item):
        if item.get_closest_marker("slow") and not config.getoption("--slow"):
            return False
        return harness.TARGET == harness.HOPPER or (
            _suits_other_targets(item) and not item.get_closest_marker("hopper")
        )

    config.hook.pytest_deselected(items=[item for item in items if not is_wanted(item)])
    items[:] = filter(is_wanted, items)


@pytest.fixture(scope="session")
def session_folder(tmp_path_factory, request) -> Path:
    """One folder for the session, which the workers of pytest-xdist share."""
    base = tmp_path_factory.getbasetemp()
    return base.parent if hasattr(request.config, "workerinput") else base


@pytest.fixture(scope="session", autouse=True)
def _compile_cache(session_folder):
    """No test reads or fills the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RADDLE_CACHE_DIR", str(session_folder / "cache"))
        yield

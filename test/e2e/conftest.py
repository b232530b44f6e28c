"""The fixtures and options that the end-to-end tests share."""

import functools

import pytest

pytest.register_assert_rewrite("harness")

from foreign.driver import Driver  # noqa: E402
from harness import BIN, Kernel  # noqa: E402


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the wide sweeps")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--slow"):
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("slow")])
        items[:] = [i for i in items if not i.get_closest_marker("slow")]


@pytest.fixture(scope="session")
def kernel_cache(tmp_path_factory, request):
    """One folder for the session, which the workers of pytest-xdist share."""
    base = tmp_path_factory.getbasetemp()
    return (base.parent if hasattr(request.config, "workerinput") else base) / "kernels"


@pytest.fixture
def load(kernel_cache, tmp_path):
    """load(path or text, **mapping) gives a Kernel."""
    return functools.partial(Kernel, kernel_cache, tmp_path)


@pytest.fixture
def driver():
    """The emulator as a stand-in for libcuda, with the sanitizer on."""
    emulator = Driver(BIN.parent / "lib" / "libraddle-emulated-cuda.so")
    emulator.configure(sanitize=True, seed=1)
    return emulator


@pytest.fixture(params=["interpreter", "emulator"])
def device(request):
    return request.param

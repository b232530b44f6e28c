"""The fixtures that the end-to-end tests share."""

import functools

import pytest
from foreign.driver import Driver
from harness import BIN, Kernel
from probe import Probe


@pytest.fixture(scope="session")
def kernel_cache(session_folder):
    return session_folder / "kernels"


@pytest.fixture
def load(kernel_cache, tmp_path):
    """load(path or text, **mapping) gives a Kernel."""
    return functools.partial(Kernel, kernel_cache, tmp_path)


@pytest.fixture
def driver():
    """The emulator as a stand-in for libcuda, with the sanitizer on."""
    emulator = Driver(BIN.parent / "lib" / "libraddle-emulated-cuda.so")
    emulator.configure(sanitize=True, seed=1)
    yield emulator
    emulator.configure(sanitize=False)  # its chip would outlast the test


@pytest.fixture(params=["interpreter", "emulator"])
def device(request):
    return request.param


@pytest.fixture
def p(load):
    return Probe(load)

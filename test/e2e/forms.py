"""The tensor, copy, barrier and descriptor forms that Raddle's kernels may execute."""

import re
from pathlib import Path

# Names the file to which the emulator appends the forms that each launch executed.
VARIABLE = "RADDLE_EMULATOR_FORMS"
HERE = Path(__file__).resolve().parent


def read_forms(path):
    return set(path.read_text().splitlines()) if path.exists() else set()


def read_exceptions():
    page = (HERE.parents[1] / "docs" / "emulator.md").read_text()
    section = page.split("\n### Exceptions\n")[1].split("\n#")[0]
    return set(re.findall(r"(?m)^\| `(.*?)` \|", section))


BEFORE_BLACKWELL = read_forms(HERE / "foreign" / "forms.txt")
BLACKWELL = read_forms(HERE / "foreign" / "blackwell_forms.txt")
CALIBRATED = BEFORE_BLACKWELL | BLACKWELL
EXCEPTIONS = read_exceptions()


def assert_calibrated(path):
    __tracebackhide__ = True
    if new := read_forms(path) - CALIBRATED - EXCEPTIONS:
        raise AssertionError(
            f"no foreign kernel executes {sorted(new)}; see 'Forms' in docs/emulator.md"
        )

"""Runs lit, the unit tests and pytest, and ends with one count over all of them."""

import argparse
import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

from scripts import BUILD, ROOT, TARGETS
from scripts.reference_docs import stale_pages


def outcome(case: ElementTree.Element) -> str:
    details = {child.tag for child in case}
    if details & {"failure", "error"}:
        return "failed"
    return "skipped" if "skipped" in details else "passed"


def run_suite(command: list[str | Path], junit_option: str) -> Counter[str]:
    with tempfile.TemporaryDirectory() as folder:
        junit = Path(folder) / "results.xml"
        status = subprocess.call([*command, f"{junit_option}={junit}"], cwd=ROOT)
        cases = ElementTree.parse(junit).iter("testcase") if junit.exists() else iter(())
        counts = Counter(map(outcome, cases))
    if status and not counts["failed"]:
        # The runner itself broke, or found no test.
        counts["failed"] = 1
    return counts


def check_reference_docs() -> Counter[str]:
    if stale := stale_pages():
        print(f"error: docs/reference is out of date ({', '.join(stale)}). Run ./dev docs.")
    return Counter(["failed" if stale else "passed"])


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev test", description=__doc__)
    parser.add_argument("--slow", action="store_true", help="also run the wide sweeps and targets")
    args = parser.parse_args()

    cores = len(os.sched_getaffinity(0))
    lit: list[str | Path] = [BUILD / "bin" / "lit", "--succinct", "--verbose", BUILD / "test"]
    pytest: list[str | Path] = [sys.executable, "-m", "pytest", "-q", f"--numprocesses={cores}"]
    counts = run_suite(lit, "--xunit-xml-output")
    counts += run_suite([*pytest, "--slow"] if args.slow else pytest, "--junitxml")
    for target in TARGETS[1:] if args.slow else ():
        counts += run_suite([*pytest, f"--target={target}"], "--junitxml")
    counts += check_reference_docs()

    skipped = f", {counts['skipped']} skipped" if counts["skipped"] else ""
    print(f"{counts['passed']} passed, {counts['failed']} failed{skipped}")
    return int(counts["failed"] > 0)


if __name__ == "__main__":
    sys.exit(main())

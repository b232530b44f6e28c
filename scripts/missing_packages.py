"""Prints the pins in a group of pyproject.toml that this Python environment does not meet."""

import sys
import tomllib
from importlib import metadata
from pathlib import Path


def is_met(pin: str) -> bool:
    name, version = pin.split("==")
    try:
        return metadata.version(name) == version
    except metadata.PackageNotFoundError:
        return False


if __name__ == "__main__":
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())
    print(*(pin for pin in project["dependency-groups"][sys.argv[1]] if not is_met(pin)))

"""Copies the pages that TableGen wrote to build/docs into docs/reference."""

from pathlib import Path

from scripts import BUILD, ROOT

GENERATED = BUILD / "docs"
COMMITTED = ROOT / "docs" / "reference"


def pages(folder: Path) -> dict[str, bytes]:
    return {page.name: page.read_bytes() for page in folder.glob("*.md")}


def stale_pages() -> list[str]:
    """The names of the committed pages that are missing, outdated or no longer generated."""
    return sorted({name for name, _ in pages(GENERATED).items() ^ pages(COMMITTED).items()})


def main() -> None:
    COMMITTED.mkdir(parents=True, exist_ok=True)
    for name in stale_pages():
        if (GENERATED / name).exists():
            (COMMITTED / name).write_bytes((GENERATED / name).read_bytes())
            print(f"wrote docs/reference/{name}")
        else:
            (COMMITTED / name).unlink()
            print(f"removed docs/reference/{name}")


if __name__ == "__main__":
    main()

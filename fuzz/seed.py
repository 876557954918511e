"""Writes each fuzz target's first inputs, from recorded traffic and real catalogues."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

MAX_BYTES = 6000


def walk(value: object) -> Iterator[object]:
    yield value
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from walk(inner)


def seeds(value: object) -> Iterator[tuple[str, str]]:
    if isinstance(value, str) and ("data:" in value[:200] or value.startswith("{")):
        yield "replies", value
    if not isinstance(value, dict):
        return
    if value.keys() & {"choices", "stop_reason", "candidates", "output"}:
        yield "replies", json.dumps(value)
    if value.keys() & {"messages", "contents", "input"}:
        yield "conversations", json.dumps(value)
    if isinstance(fields := value.get("properties"), dict):
        yield (
            "schemas",
            json.dumps(value) + "\n" + json.dumps(dict.fromkeys(fields, "[1]")),
        )


def main(shared: Path, corpus: Path) -> None:
    files = [
        path
        for name in ("wire", "wire-extra", "catalogs")
        for path in (shared / name).rglob("*.json")
    ]
    for path in files:
        for value in walk(json.loads(path.read_text())):
            for target, text in seeds(value):
                if len(text) <= MAX_BYTES:
                    (corpus / target).mkdir(parents=True, exist_ok=True)
                    (corpus / target / f"{hash(text):x}").write_text(
                        text, errors="replace"
                    )


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))

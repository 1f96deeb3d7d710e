"""Reading and writing the text files that the pipeline exchanges."""

import csv
import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from diagtree.utils.errors import InputError

_JSON_LINES = "expected JSON Lines, with one whole object on each line"
_STRAYS = {"`": "a code fence", "/": "a comment", "#": "a comment", "'": "single quotes"}
_SURROGATE = re.compile(r"\\u[dD]")


class FileStamp(NamedTuple):
    size: int
    modified: int


Listing = dict[Path, FileStamp]


def listing(path: Path) -> Listing:
    """The files under a folder, by their paths in it. A file lists itself, as `.`."""
    found = {one: one.stat() for one in sorted([path, *path.rglob("*")]) if one.is_file()}
    return {k.relative_to(path): FileStamp(v.st_size, v.st_mtime_ns) for k, v in found.items()}


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise _not_utf8(path, error, 0) from None


def read_lines(path: Path, limit: int | None = None) -> Iterator[str]:
    """One at a time, with their ends. A line of more than `limit` characters is never held."""
    number = 0
    try:
        with path.open(encoding="utf-8-sig") as file:
            while line := file.readline(-1 if limit is None else limit + 1):
                number += 1
                if limit is not None and len(line) > limit and not line.endswith("\n"):
                    raise InputError(
                        f"{path}:{number}: the line is longer than the limit of {limit:,} "
                        "characters"
                    )
                yield line
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise _not_utf8(path, error, number) from None


def first_lines(path: Path, count: int, limit: int) -> list[str]:
    """A glance at the lines that are not blank. They are empty for a pipe, which it would drain."""
    lines = []
    if path.is_file():
        with suppress(OSError, UnicodeDecodeError), path.open(encoding="utf-8-sig") as file:
            stripped = map(str.strip, iter(partial(file.readline, limit), ""))
            lines = list(islice(filter(None, stripped), count))
    return lines + [""] * (count - len(lines))


def _not_utf8(path: Path, error: UnicodeDecodeError, lines_before: int) -> InputError:
    line = lines_before + error.object.count(b"\n", 0, error.start) + 1
    return InputError(f"{path}:{line}: not UTF-8 text; save the file as UTF-8")


def read_yaml(path: Path) -> Any:
    try:
        return yaml.safe_load(read_text(path))
    except yaml.YAMLError as error:
        raise InputError(f"{path}: not valid YAML: {error}") from None


def parse_json(text: str) -> Any:
    """Raises a ValueError, also for a key that is given twice."""
    try:
        value = _DECODER.decode(text)
        if _SURROGATE.search(text):  # only an escape can give half of a pair
            json.dumps(value, ensure_ascii=False).encode()
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    return value


def _cause(error: json.JSONDecodeError) -> str:
    found = error.doc[error.pos : error.pos + 1]
    if found in ("]", "}") and error.doc[: error.pos].rstrip().endswith(","):
        return "a comma follows the last item"
    if found in _STRAYS:
        return f"it has {_STRAYS[found]}"
    return error.msg if error.doc.strip() else "it is empty"


def read_json(path: Path) -> Any:
    try:
        return parse_json(read_text(path))
    except json.JSONDecodeError as error:
        raise InputError(f"{path}:{error.lineno}: not valid JSON: {_cause(error)}") from None
    except ValueError as error:
        raise InputError(f"{path}: not valid JSON: {error}") from None


def read_jsonl(path: Path, limit: int | None = None) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each record of a JSON Lines file, with its line number."""
    for number, line in enumerate(read_lines(path, limit), start=1):
        if not line.strip():
            continue
        try:
            record = parse_json(line.rstrip("\n"))
        except ValueError as error:
            cause = _cause(error) if isinstance(error, json.JSONDecodeError) else error
            raise InputError(f"{path}:{number}: {_JSON_LINES}: {cause}") from None
        if not isinstance(record, dict):
            raise InputError(f"{path}:{number}: {_JSON_LINES}")
        yield number, record


def _without_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record: dict[str, Any] = {}
    for key, value in pairs:
        if key.strip() in record:
            raise ValueError(f"the key {key!r} is given twice")
        record[key.strip()] = value
    return record


_DECODER = json.JSONDecoder(object_pairs_hook=_without_repeated_keys)


def write_jsonl(path: Path, records: Iterable[Mapping[str, Any]]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def write_json(path: Path, value: Mapping[str, Any]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def replace_text(path: Path, text: str) -> None:
    """After a kill at any moment, the file is either as it was or whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.draft")
    draft.write_text(text, encoding="utf-8")
    draft.replace(path)


def write_csv(path: Path, rows: Sequence[Mapping[str, float | str]]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def note_absence(folder: Path, reason: str) -> None:
    """DVC has no optional output, so a folder with nothing to hold says why."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "absent.txt").write_text(f"{reason}\n", encoding="utf-8")


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def files_under(path: Path) -> list[Path]:
    found = [path, *sorted(path.rglob("*"))]
    return [file for file in found if file.is_file() and "__pycache__" not in file.parts]

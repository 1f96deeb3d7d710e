"""The rows of a Parquet file, a few at a time."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from diagtree.utils.errors import InputError

_BATCH_ROWS = 256
_PANDAS_INDEX = "__index_level_"


def parquet_rows(path: Path, name: str) -> Iterator[dict[str, Any]]:
    """As JSON would hold them. A class label is given by its name."""
    try:
        with path.open("rb") as stream, pq.ParquetFile(stream) as file:
            labels = _class_labels(file.schema_arrow)
            columns = [one for one in file.schema_arrow.names if not one.startswith(_PANDAS_INDEX)]
            for batch in file.iter_batches(_BATCH_ROWS, columns=columns):
                rows = batch.to_pylist(maps_as_pydicts="strict")
                for row in json.loads(json.dumps(rows, default=_as_json)):
                    yield row | {key: names.get(row[key]) for key, names in labels.items()}
    except (OSError, ValueError, KeyError, pa.ArrowException) as error:
        cause = getattr(error, "strerror", None) or f"not readable as Parquet: {error}"
        raise InputError(f"{name}: {cause:.200}") from None


def _as_json(value: object) -> str | None:
    """For a date, a decimal, or the bytes of an image."""
    return None if isinstance(value, bytes) else str(value)


def _class_labels(schema: Any) -> dict[str, dict[int, str]]:
    """The `datasets` library stores a label as an index, and the names in the file's metadata."""
    metadata = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    return {
        key: dict(enumerate(feature["names"]))
        for key, feature in metadata.get("info", {}).get("features", {}).items()
        if isinstance(feature, dict)
        and feature.get("_type") == "ClassLabel"
        and key in schema.names
    }

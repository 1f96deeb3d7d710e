"""Our own format, as people and their tools write it."""

from typing import Any

from diagtree.data.case import Draft, lettered
from diagtree.data.tables.cells import without_own_keys
from diagtree.data.tables.records import from_columns


def own_draft(record: dict[str, Any], key: str | None) -> Draft:
    """`key` is its id, unless it has one."""
    record = Draft.respelt(record)
    if isinstance(record.get("choices"), list | dict) and "options" not in record:
        record = {"options" if name == "choices" else name: value for name, value in record.items()}
    fields = {"id": key, **from_columns(record), "read_from": None}
    if not fields.get("opening") and "vignette" in fields:
        fields["opening"] = fields.pop("vignette")
    if isinstance(options := fields.get("options"), list):
        options = lettered(options)
    if isinstance(options, dict):  # a table's export has every column in every record
        fields["options"] = without_own_keys(
            {key: text for key, text in options.items() if text not in (None, "")}
        )
    if isinstance(results := fields.get("exams"), dict) and "name" not in results:
        fields["exams"] = [{"name": name, "result": result} for name, result in results.items()]
    return Draft.model_validate(fields)

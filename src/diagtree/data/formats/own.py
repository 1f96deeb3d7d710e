"""Our own format, as people and their tools write it."""

from typing import Any

from diagtree.data.answers import lettered, without_own_keys
from diagtree.data.case import Draft
from diagtree.data.tables.records import from_columns


def own_draft(record: dict[str, Any], key: str | None, origin: str) -> Draft:
    """`key` is what the record stands under in its file, and its id unless it has one."""
    if isinstance(record.get("choices"), list | dict) and "options" not in record:
        record = {"options" if name == "choices" else name: value for name, value in record.items()}
    fields = {"id": key, **from_columns(record), "read_from": origin}
    if not fields.get("opening") and "vignette" in fields:
        fields["opening"] = fields.pop("vignette")
    if isinstance(options := fields.get("options"), list):
        options = lettered(options)
    if isinstance(options, dict):  # a table's export has every column in every record
        fields["options"] = without_own_keys(
            {key: text for key, text in options.items() if text not in (None, "")}
        )
    if isinstance(exams := fields.get("exams"), dict) and "name" not in exams:
        fields["exams"] = [{"name": name, "result": result} for name, result in exams.items()]
    return Draft.model_validate(fields)

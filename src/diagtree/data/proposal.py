"""Settings that would read a clinician's sheet, proposed from its titles alone.

A column that is not recognised is left out, so that it cannot reach the doctor unnoticed.
"""

import json
import re
import shlex
from collections import defaultdict
from collections.abc import Iterable, Sequence

from diagtree.data.case import MAX_ITEMS
from diagtree.data.sheet import name_and_unit
from diagtree.data.tables.header import Row, columns_of, field_of
from diagtree.utils.terminal import printable

_LONGEST_TITLE = 100
_PATIENT = r"(?:patient|pt|subject|participant|hospital|nhs|(?:medical )?record|chart|study)"
# Each is searched for in a title's words, and the first that is found decides.
_ROLES = {
    "group": rf"^(?:{_PATIENT} ?(?:id|identifier|no|nr|num|number|code)|mrn|pid|id|patient)$",
    "name": r"^(?:(?:patient(?: s)?|full) ?)?name$",
    "split": r"^(?:(?:data )?(?:split|set)|subset|partition|train test)$",
    "answer": r"^(?:(?:final|discharge|confirmed|correct) ?(?:diagnosis|dx|answer))$",
    "diagnosis": r"^(?:(?:primary|main|principal) ?)?(?:diagnosis|dx|answer|label|disease)$",
    "ignore": r"\b(?:diagnos[ie]s|d?dx|differentials?|impression|icd\w*|outcome|discharge[d]?"
    r"|treatment|plan|management|follow|stay|name|id|number|phone|address|date|dob|birth|by)\b",
    "opening": r"^(?:(?:patient(?: s)? ?)?(?:age(?: .*)?|sex|gender)|opening|presentation|cc|pc"
    r"|(?:presenting|chief|main)? ?(?:complaints?|problem)|reason for \w+)$",
    "findings": r"\b(?:(?:past|medical|family|social|drug|surgical|travel) ?(?:history|hx)|pmhx?"
    r"|[fsd]hx?|medications?|medicines|meds|drugs|allerg\w+|smok\w+|alcohol|occupation|pregnant"
    r"|comorbidit\w+|duration|onset)\b",
    "history": r"\b(?:history|hx|hpi|hpc|anamnesis|symptoms|vignette|review of systems|ros)\b",
    "exams": r"\b(?:exam|examination|investigations|labs?|bloods|imaging|vitals|vital signs|ecg|ekg"
    r"|eeg|x ?ray|cxr|ct|mri|ultrasound|uss?|echo\w*|\w+scopy|\w+gra(?:m|phy)|\w+metry|biopsy"
    r"|cultures?|swab|pcr|serology|urin\w+|dipstick|tests?|crp|esr|wbc|wcc|fbc|cbc|hb|h\w+globin"
    r"|platelets|troponin|d dimer|creatinine|glucose|lactate|inr|tsh|temp|temperature|pulse|bp"
    r"|blood pressure|heart rate|hr|rr|respiratory rate|spo2|sats?|bmi)\b",
}
_YES_OR_NO = re.compile(r"[(\[]y(?:es)? ?/ ?no?[)\]]|\?$", re.IGNORECASE)
_READ_AS_USUAL = ("question", "options", "facts", "exams", "key_exams", "unsafe_exams", "rubrics")
_ORDER = ("opening", "history", "findings", "exams", "answer", "group", "split", "ignore")
_UNKNOWN = "COLUMN"


def proposal(name: str, rows: Iterable[Sequence[str]]) -> str | None:
    """For the row that is most like a header, if any is. The text may be pasted as it is."""
    roles = max(map(_roles, rows), key=_recognised, default={})
    essential = "answer" in roles and roles.keys() & {"opening", "history"}
    if not (essential or _recognised(roles) > 2):
        return None
    atomize = "opening" not in roles and "history" in roles
    fields: dict[str, str | list[str]] = {"opening": _UNKNOWN, "answer": _UNKNOWN}
    if atomize:
        fields["opening"] = roles["history"].pop(0)
    for role, titles in roles.items():
        if titles:
            fields[role] = titles[0] if role in ("answer", "group", "split") else titles
    values = {key: json.dumps(fields[key], ensure_ascii=False) for key in _ORDER if key in fields}
    overrides = [f"data.fields.{key}={value}" for key, value in values.items()]
    overrides += ["data.atomize=true"] * atomize
    lines = [
        "These settings are proposed from its titles. Check them, above all what is ignored"
        + (f", and put a title in place of {_UNKNOWN}." if _UNKNOWN in fields.values() else "."),
        "",
        " \\\n    ".join(["  diagtree run", *map(shlex.quote, [f"data.train={name}", *overrides])]),
        "",
        "`diagtree cases FILE` takes the same overrides, and prints the cases that they give. "
        "In conf/config.yaml, they are:",
        "",
        "data:",
        f"  train: {json.dumps(name, ensure_ascii=False)}",
        *["  atomize: true"] * atomize,
        "  fields:",
        *(f"    {key}: {value}" for key, value in values.items()),
    ]
    return printable("\n".join(lines))


def _recognised(roles: dict[str, list[str]]) -> int:
    return sum(len(titles) for role, titles in roles.items() if role != "ignore")


def _roles(row: Sequence[str]) -> dict[str, list[str]]:
    """Titles match whatever their punctuation, so they lose any that settings would misread."""
    titles = [" ".join(re.sub(r'["\\$\x00-\x1f]', " ", cell).split()) for cell in row[:MAX_ITEMS]]
    titles = [title for title in dict.fromkeys(titles) if 0 < len(title) <= _LONGEST_TITLE]
    usual = columns_of(Row(0, dict(enumerate(titles))))
    roles = defaultdict(list)
    for place, title in enumerate(titles):
        column = usual.get(place)
        if not column or field_of(column) not in _READ_AS_USUAL or title.lower() == "exam":
            roles[_role(title)].append(title)
    for role, second_best in (("answer", "diagnosis"), ("group", "name")):
        roles["ignore" if roles[role] else role] += roles.pop(second_best, [])
    for role, kept in (("answer", len(roles["answer"]) == 1), ("group", 1), ("split", 1)):
        roles[role], roles["ignore"] = roles[role][:kept], roles["ignore"] + roles[role][kept:]
    return {role: sorted(some, key=titles.index) for role, some in roles.items() if some}


def _role(title: str) -> str:
    bare = re.sub(r"[(\[].*", "", title).replace("#", " no").casefold()
    words = " ".join(re.findall(r"[^\W_]+", bare))
    if role := next((role for role in _ROLES if re.search(_ROLES[role], words)), None):
        return role
    if unit := name_and_unit(title)[1].lower():
        return "findings" if unit.startswith(("hour", "day", "week", "month", "y")) else "exams"
    return "findings" if _YES_OR_NO.search(title) else "ignore"

"""MedR-Bench's format: a case report, summarised as a Markdown list."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import takewhile
from textwrap import dedent

from pydantic import BaseModel

from diagtree.data.case import Draft, Exam
from diagtree.data.limits import MAX_NESTING
from diagtree.utils.errors import InputError

_MARK = r"^(?:[-*\u2013\u2022]|\d+\.) +"
_BULLET = re.compile(_MARK, re.MULTILINE)
_TESTS = re.compile(
    rf"{_MARK}ancillary tests(?: \([^()]*\))?[ \t]*:?", re.IGNORECASE | re.MULTILINE
)
_NAMED = re.compile(r"([^:\n]{1,80}):(?!\d)(.*)", re.DOTALL)
_UNNAMED = "Other tests"


class MedRBenchRecord(BaseModel):
    class Generated(BaseModel):
        case_summary: str
        diagnosis_results: str

    generate_case: Generated

    def draft(self, key: int | str, origin: str) -> Draft:
        """What stands before the list, or after the tests, is left out: it tells the outcome."""
        summary = self.generate_case.case_summary.replace("**", "")
        start, tests = _BULLET.search(summary), _TESTS.search(summary)
        if not (start and tests):
            raise InputError(f"{origin}: its case_summary has no bullet for 'Ancillary Tests'")
        inline, *rest = summary[tests.end() :].split("\n")
        nested = "\n".join(takewhile(lambda line: not line[:1].strip(), rest))
        results = defaultdict(list)
        for name, result in [(_UNNAMED, inline.strip()), *_exams(nested)]:
            if result:
                results[name].append(result)
        if not results:
            raise InputError(f"{origin}: no test stands beside or under 'Ancillary Tests'")
        return Draft(
            id=f"medrbench-{key}",
            opening=summary[start.start() : tests.start()],
            answer=self.generate_case.diagnosis_results.replace("**", "").strip().removesuffix("."),
            exams=tuple(Exam(name=name, result="\n".join(r)) for name, r in results.items()),
            read_from=origin,
        )


def _items(bullets: str) -> list[str]:
    return [item for item in _BULLET.split(dedent(bullets)) if item.strip()]


def _exams(bullets: str, depth: int = 1) -> Iterator[tuple[str, str]]:
    """A bullet such as `Imaging:`, with only named bullets under it, stands for those."""
    if depth > MAX_NESTING:
        raise ValueError(f"its bullets are nested deeper than the limit of {MAX_NESTING} levels")
    for item in _items(bullets):
        named = _NAMED.fullmatch(item)
        name, result = (named[1].strip(), named[2]) if named else (_UNNAMED, item)
        own, _, below = result.partition("\n")
        if named and not own.strip() and all(map(_NAMED.match, _items(below))):
            yield from _exams(below, depth + 1)
        else:
            yield name, "\n".join(filter(None, (s.strip() for s in result.split("\n"))))

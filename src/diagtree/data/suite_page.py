"""The data suite's outcome as one page, which needs no network and has no date."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from jinja2 import Template

from diagtree.utils.files import replace_text

_LISTED = 200
_PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><title>The data suite</title>
<style>body { font-family: sans-serif; margin: 2em } td, th { padding: 0.2em 1em; text-align: left }
</style>
<h1>The cases {{ "failed" if failed else "passed" }} the data suite</h1>
<table><tr><th>Set<th>Cases
{% for name, size in sizes %}<tr><td>{{ name }}<td>{{ size }}{% endfor %}</table>
<h2>Checks</h2>
<table><tr><th>A case fails if<th>Cases that do
{% for check, meaning in checks.items() %}<tr><td>{{ meaning }}<td>{{ counts[check] }}{% endfor %}
</table>
{% for title, problems in found.items() if problems %}<h2>{{ title }}: {{ problems | length }}</h2>
<ul>{% for problem in problems[:listed] %}<li>{{ problem }}{% endfor %}</ul>{% endfor %}
</html>
"""
_CHECKS = {
    "empty": "its set has no cases",
    "missing": "it lacks an id, an opening or an answer",
    "duplicate_id": "its id is used more than once",
    "answer": "its answer is not one of its options",
    "repeated_option": "an option is repeated",
    "overlap": "it is in two splits, or the starting model was trained on it",
    "leak": "it gives its diagnosis away, which stops nothing",
}


def write_suite_page(
    path: Path,
    sizes: Sequence[tuple[str, int]],
    found: Mapping[str, Sequence[tuple[str, ...]]],
    *,
    failed: bool,
) -> None:
    """`found` has lists of problems by a title. Each problem begins with its check's name."""
    counts = Counter(problem[0] for problems in found.values() for problem in problems)
    page = Template(_PAGE, autoescape=True).render(
        sizes=sizes, found=found, failed=failed, checks=_CHECKS, counts=counts, listed=_LISTED
    )
    replace_text(path, page)

"""What a dry run prints."""

from collections.abc import Mapping

from rich import box
from rich.table import Table
from rich.text import Text

from diagtree.eval.costs import Forecast, Price
from diagtree.report.table import wide_console
from diagtree.utils.terminal import printable


def print_forecast(least: Forecast, most: Forecast, prices: Mapping[str, Price | None]) -> None:
    headings = ["model", "calls", "tokens read", "tokens written", "money"]
    table = Table(*headings, title="Dry run: the least and the most", box=box.SIMPLE_HEAD)
    counts = [f"{low:,} to {high:,}" for low, high in zip(least, most, strict=True)]
    for model, price in prices.items():
        money = "give --price"
        if price:
            ends = (price.of(end.prompt_tokens, end.completion_tokens) for end in (least, most))
            money = " to ".join(f"{end:,.4f}" for end in ends)
        table.add_row(Text(printable(model)), *counts, money)
    console = wide_console()
    console.print(table)
    console.print(
        "The least is an answer at once, and the most is every turn with the longest reply, at "
        "four characters a token.\nAn LLM as the patient, the lab or the judge costs more. To "
        "measure the cost, run with --limit 10."
    )

"""The flags that say what a command prints and writes."""

import click

from ..choices import FORMATS
from .flags import file, option

OUTPUT = [
    option("--format", choices=FORMATS, default="table", help="[default: table]"),
    option("--percent", is_flag=True, help="Print fractions as percentages, except in JSON."),
    file("--plot", "Draw the result, as .png, .pdf or .svg."),
]
QUERIES = [
    file("--save", "Keep the whole result as JSON, for compare and table."),
    file("--per-query", "Write every query's values, as CSV."),
    option("--worst", type=click.IntRange(min=1), metavar="N", help="List the N worst queries."),
    option(
        "--explain", metavar="QUERY", help="List one query's ranking. It is an id or a position."
    ),
    option("--by", metavar="FILE", help="Break down by one label a query; with --epic, a column."),
    file("--save-run", "Write each query's best items, as a TREC run or .json."),
    option(
        "--depth",
        type=click.IntRange(min=1),
        metavar="K",
        help="How many.  [default: 1000; to explain, 10]",
    ),
]

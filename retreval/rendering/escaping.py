"""Users' text, such as ids and file names, made inert for each place that it is written to."""

from __future__ import annotations

import re

_FORMULA_STARTS = ("=", "+", "-", "@")
_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")
# An underscore between two letters or digits is never emphasis, and metric names have one.
_MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]<>|~&$#]|(?<![^\W_])_|_(?![^\W_])")
_SYMBOLS = "→←↔↑↓±×≤≥≈∞αβγδεθλμστφωΔ"
_SYMBOL_NAMES = (
    "rightarrow leftarrow leftrightarrow uparrow downarrow pm times leq geq approx infty "
    "alpha beta gamma delta epsilon theta lambda mu sigma tau phi omega Delta"
)
_LATEX_SYNTAX = str.maketrans(
    {
        **{character: "\\" + character for character in "&%$#_{}"},
        # After the \\ that ends a row, these would be read as its arguments.
        **{character: "{" + character + "}" for character in "[]*"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        # Not every LaTeX set-up has these as text.
        **{
            symbol: f"$\\{name}$"
            for symbol, name in zip(_SYMBOLS, _SYMBOL_NAMES.split(), strict=True)
        },
        "−": "$-$",
    }
)


def for_terminal(text: object) -> str:
    """One line, with control characters spelled out as Python spells them."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


def for_csv(text: object) -> str:
    """A cell that no spreadsheet runs as a formula. Quoting it is left to the CSV writer."""
    cell = for_terminal(text)
    is_formula = cell.lstrip().startswith(_FORMULA_STARTS) and not _NUMBER.fullmatch(cell)
    return "'" + cell if is_formula else cell


def for_markdown(text: object) -> str:
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", for_terminal(text))


def for_latex(text: object) -> str:
    return for_terminal(text).translate(_LATEX_SYNTAX)


def for_plot(text: object) -> str:
    """A label in which matplotlib finds no mathematics."""
    return for_terminal(text).replace("$", r"\$")

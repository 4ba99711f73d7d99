import csv
import io

from retreval.results.render import Number, Table

TABLE = Table(
    ["system", "mAP"],
    [["a_b", Number("-0.50")], ["new", Number("10.25", "a", bold=True)]],
    notes=["a note"],
    caption="50% done",
)
HOSTILE = "=1|<b>\\input{x}\x1b[2J\n$"


def test_text_lines_up_the_digits_of_marked_and_unmarked_numbers():
    assert TABLE.text().split("\n") == [
        "50% done",
        "",
        "system    mAP",
        "a_b     -0.50",
        "new     10.25 a",
        "",
        "a note",
    ]


def test_markdown():
    assert TABLE.markdown().split("\n")[2:] == [
        "| system | mAP |",
        "| :--- | ---: |",
        "| a_b | -0.50 |",
        "| new | **10.25**<sup>a</sup> |",
        "",
        "- a note",
    ]


def test_latex():
    assert TABLE.latex().split("\n") == [
        r"\begin{table}",
        r"\centering",
        r"\caption{50\% done}",
        r"\begin{tabular}{lr@{\hspace{1.4em}}}",
        r"\toprule",
        r"system & mAP \\",
        r"\midrule",
        r"a\_b & $-$0.50 \\",
        r"new & \textbf{10.25}\rlap{$^{a}$} \\",
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table}",
        "% a note",
    ]


def test_csv_holds_the_cells_alone():
    assert TABLE.csv() == "system,mAP\na_b,-0.50\nnew,10.25"


def test_users_text_stays_text_in_every_format():
    table = Table([HOSTILE], [[HOSTILE]], [HOSTILE], HOSTILE)

    for written in (table.text(), table.markdown(), table.latex(), table.csv()):
        assert "\x1b" not in written and "\n$" not in written
    assert r"\input" not in table.latex().rpartition("\n% ")[0]
    assert "<b>" not in table.html() + table.markdown()
    assert [row[0][:2] for row in csv.reader(io.StringIO(table.csv()))] == ["'=", "'="]

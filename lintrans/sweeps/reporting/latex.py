"""Text and tables set in LaTeX."""

import re
import unicodedata

import pandas as pd

_LATEX = {
    **{char: f"\\{char}" for char in "&%$#_{}"},
    **{char: f"${char}$" for char in "<>|"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "`": r"\textasciigrave{}",
    # pdfLaTeX has Greek only in maths, and there only the letters that Latin lacks.
    **{
        char: f"$\\{name.capitalize() if char.isupper() else name}$"
        for char in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ"
        for name in [unicodedata.name(char).split()[-1].lower().replace("lamda", "lambda")]
    },
    **{char: f"$_{digit}$" for digit, char in enumerate("₀₁₂₃₄₅₆₇₈₉")},
}
_NUMBER = re.compile(r"(?<![^\s(\[])(-?)(inf|\d[\d.]*)(?:e([+-]\d+))?(?![^\s,)\]])")


def _escaped(text: str) -> str:
    plain = "".join(char if char.isprintable() else " " for char in text)
    return re.sub("-(?=-)", "-{}", plain.translate(str.maketrans(_LATEX)))


def _typeset(cell: str) -> str:
    def number(found: re.Match[str]) -> str:
        sign, digits, exponent = found.groups()
        power = rf"{{\times}}10^{{{int(exponent)}}}" if exponent else ""
        return "$" + sign + digits.replace("inf", r"\infty") + power + "$"

    return "--" if cell == "-" else _NUMBER.sub(number, _escaped(cell))


def _tabular(table: pd.DataFrame) -> str:
    # In braces, a name that starts with [ or * is not taken for an option of the line before.
    rows = [[f"{{{_escaped(name)}}}", *map(_typeset, cells)] for name, *cells in table.itertuples()]
    head, *body = (
        " & ".join(row) + r" \\" for row in [["optimizer", *map(_escaped, table)], *rows]
    )
    start = rf"\begin{{tabular}}{{l{'r' * table.shape[1]}}}"
    return "\n".join(
        [start, r"\toprule", head, r"\midrule", *body, r"\bottomrule", r"\end{tabular}"]
    )


def table(tables: list[pd.DataFrame], paragraphs: list[str]) -> str:
    """The first paragraph is the caption."""
    caption, *notes = (re.sub('"([^"]*)"', r"``\1''", _escaped(text)) for text in paragraphs)
    lines = [
        r"% Needs \usepackage{booktabs}.",
        r"\begin{table}",
        r"\centering\footnotesize\setlength{\tabcolsep}{4pt}",
        rf"\caption{{{caption}}}",
        r"\smallskip",
        "\n\n\\medskip\n".join(map(_tabular, tables)),
        "",
        r"\medskip\raggedright",
        *notes,
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"

"""Rows as terminal lines and as a Markdown table."""

from .verdict import Row

WIDTHS = {
    "case": 42, "tamfast": 17, "ratio": 7, "target": 14, "verdict": 10, "of limit": 8,
    "peers": 44, "accuracy": 0,
}  # fmt: skip


def cells(row: Row) -> list[str]:
    ratio = "" if row.ratio is None else f"{row.ratio:.2f}x"
    share = "" if row.share is None else f"{row.share:.0%}"
    return [row.case, row.ours, ratio, row.target, row.verdict, share, row.peers, row.accuracy]


def line(texts: list[str]) -> str:
    return " ".join(map(str.ljust, texts, WIDTHS.values())).rstrip()


def markdown(header: list[str], rows: list[Row]) -> str:
    table = [list(WIDTHS), ["---"] * len(WIDTHS), *map(cells, rows)]
    lines = ["| " + " | ".join(text.replace("|", "\\|") for text in row) + " |" for row in table]
    return "\n".join([*(f"- {fact}" for fact in header), "", *lines, ""])

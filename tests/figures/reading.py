"""Read an export as its user would."""

import csv
import io
import re
from xml.etree import ElementTree

from fsl_core.figures.export import export_chart


def csv_rows(content):
    return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"), newline="")))


def svg_lines(content):
    """Matplotlib draws text as outlines, each line after a comment that holds it."""
    ElementTree.fromstring(content)
    return re.findall(r"<!-- (.*?) -->", content.decode())


def drawn_lines(chart):
    return svg_lines(export_chart(chart, "svg"))


def drawn_text(chart):
    return " ".join(drawn_lines(chart))

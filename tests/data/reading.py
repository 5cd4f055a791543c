"""Read a label file that is given as text, without any images on the disk."""

from fsl_core.base.notices import as_texts
from fsl_core.data.tables.joining import join, merged
from fsl_core.data.tables.label_file import LabelFile, Matcher
from fsl_core.specs.data import DataSpec


def read_labels(text, ids, name="t.csv", **options):
    """The labellings, and the warnings as sentences."""
    content = text if isinstance(text, bytes) else text.encode()
    labels, notices = merged([join(LabelFile(name, content, Matcher(ids), **options))], ids, DataSpec(""))
    return labels, as_texts(notice for notice in notices if notice.severity == "warning")

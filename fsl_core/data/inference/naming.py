"""What the files' names say: which to leave out, and the classes that they spell."""

import fnmatch
import glob
import re
from collections import Counter
from collections.abc import Iterable, Sequence

from fsl_core.base.errors import UserError, listing
from fsl_core.base.notices import Notice, Remedy, info, warning
from fsl_core.data.cells import clean
from fsl_core.data.dataset import Labelling, LabelOrigin
from fsl_core.data.headings import words
from fsl_core.data.split_names import split_in

_WORDS = r"[^\W\d_]+(?:[ _'-][^\W\d_]+)*"
_CLASS_IN_NAME = (
    re.compile(rf"(?:^|/)({_WORDS})[ ._-]+\(?\d[\d _.-]*\)?\.\w+$"),  # cat.0.jpg, great_dane_12.jpg, cat (3).jpg
    re.compile(rf"(?:^|/)\d+[ ._-]+({_WORDS})\.\w+$"),  # 012_cat.jpg
    re.compile(rf"(?:^|/)(?=[^\W\d_]{{3}})({_WORDS})[ ._-]*\d+\.\w+$"),  # cloudy1.jpg
)
_NO_CLASS = re.compile(
    r"\b(img|image|images|dsc[a-z]?|dji|gopr|pxl|mvimg|vid|pano|pic|pict|picture|photo|foto|bild|frame|scan|shot"
    r"|screenshot|capture|snapshot|file|download|untitled|unnamed|copy|sample|tile|patch|crop|page|whats|signal"
    r"|[a-z]?img|imag|sam|sdc|rcnx|mfdc|sunp|wsct|gh|gx|cam|camera|copy of)\b"
)  # what cameras and programs call a file
_FEWEST = 3  # images in a class that is guessed from names
_MOST_STRAYS = 0.1  # of the names may follow no pattern


def matching(ids: Iterable[str], pattern: str) -> list[str]:
    """The ids that a glob fits, in any letter case: as a whole, by their name, or by a folder above them.

    A star also spans folders, so train/*.png fits train/cat/1.png, as it would not in a .gitignore.
    """
    core = clean(pattern).replace("\\", "/").removeprefix("./").removeprefix("**/").strip("/")
    spellings = (core, core.replace("/**/", "/"), glob.escape(core))  # a name may hold brackets
    globs = {f"{above}{glob_}{below}" for glob_ in spellings for above in ("", "*/") for below in ("", "/*")}
    fits = re.compile("|".join(map(fnmatch.translate, globs)), re.IGNORECASE).match
    return [id_ for id_ in ids if fits(id_)]


def excluded(ids: Sequence[str], patterns: Sequence[str]) -> tuple[set[str], list[Notice]]:
    """The ids that the globs fit, and a notice for each glob."""
    left_out: set[str] = set()
    notices = []
    for pattern in patterns:
        if found := matching(ids, pattern):
            left_out.update(found)
            notices.append(info("excluded", f"Left out by the pattern {pattern}: {len(found):,}."))
        else:
            text = f"The pattern {pattern} fits no file. Paths look like {min(ids, default='')}."
            notices.append(warning("nothing-excluded", text, Remedy("Change it", {"exclude": None})))
    return left_out, notices


def nothing_left(patterns: Sequence[str]) -> UserError:
    """The error for globs that exclude every item."""
    return UserError(
        f"Leaving out {listing(patterns)} leaves no image.", Remedy("Narrow the pattern", {"exclude": None})
    )


def labellings_by_rules(ids: Sequence[str], rules: Sequence[str], columns: Iterable[str]) -> dict[str, Labelling]:
    """A labelling for each rule. One that is among `columns` in another letter case gets that spelling."""
    spellings = {column.casefold(): column for column in columns}
    made = (classes_by_rule(ids, rule) for rule in rules)
    return {spellings.setdefault(column.casefold(), column): classes for column, classes in made}


def classes_by_rule(ids: Sequence[str], rule: str) -> tuple[str, Labelling]:
    """The labelling of `COLUMN=REGEX`: the pattern's first group, or all that it matches if it has no group."""
    remedy = Remedy("Mend the rule", {"from_name": None})
    column, equals, pattern = rule.partition("=")
    if not (equals and clean(column) and pattern):
        raise UserError(f"The rule {rule} is not COLUMN=REGEX. For cat.12.jpg, write 'label=([a-z]+)\\.\\d+'.", remedy)
    try:
        compiled = re.compile(pattern)
    except (re.error, OverflowError) as error:
        raise UserError(f"The rule {rule} is no regular expression ({error}).", remedy) from error
    group = min(compiled.groups, 1)
    classes = {}
    for id_ in ids:
        # ^ may mean the start of the file's own name.
        match = compiled.search(id_) or compiled.search(id_.rpartition("/")[2])
        if match and (name := clean(match[group] or "")):
            classes[id_] = name
    if not classes:
        raise UserError(f"The rule {rule} fits no image. It is searched for in paths such as {ids[0]}.", remedy)
    return clean(column), Labelling(classes, LabelOrigin(f"the pattern {pattern} on file names"))


def guessed_classes(ids: Sequence[str]) -> Labelling | None:
    """The classes of files that are all named by a word and a number. A bare number is an unlabelled image."""
    for pattern in _CLASS_IN_NAME:
        if _spelt(ids[:: max(len(ids) // 200, 1)], pattern) and (classes := _spelt(ids, pattern)):
            sizes = Counter(classes.values())
            if len(sizes) > 1 and min(sizes.values()) >= _FEWEST:
                return Labelling(classes, LabelOrigin("file names", guessed=True))
    return None


def _spelt(ids: Sequence[str], pattern: re.Pattern[str]) -> dict[str, str]:
    """The class in each name, if nearly all names follow the pattern and no camera or split gave them."""
    worded = [id_ for id_ in ids if not id_.rpartition("/")[2].partition(".")[0].isdigit() or pattern.search(id_)]
    classes = {id_: match[1] for id_ in worded if (match := pattern.search(id_))}
    names = set(classes.values())
    if any(_NO_CLASS.search(" ".join(words(name))) for name in names) or sum(map(bool, map(split_in, names))) > 1:
        return {}
    return classes if len(classes) >= (1 - _MOST_STRAYS) * len(worded) else {}

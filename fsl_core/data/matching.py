"""Find the image that a table's cell means."""

from collections import defaultdict
from collections.abc import Iterable

from fsl_core.data.images import is_image


def _loose(text: str) -> str:
    """Without letter case or kinds of space, such as the narrow one in a macOS screenshot's name."""
    return " ".join(text.casefold().split())


class Matcher:
    """Accepts an id, its tail down to the bare name (with or without the extension), or a longer path ending in it."""

    def __init__(self, ids: Iterable[str]) -> None:
        self._ids = set(ids)
        self._by_name: dict[str, list[str]] = defaultdict(list)
        for id_ in sorted(self._ids):
            name = _loose(id_.rpartition("/")[2])
            self._by_name[name].append(id_)
            if is_image(name):
                self._by_name[name.rpartition(".")[0]].append(id_)

    def knows_name(self, cell: str) -> bool:
        return cell in self._ids or _loose(cell.replace("\\", "/").rpartition("/")[2]) in self._by_name

    def find(self, cell: str) -> list[str]:
        """The ids that the cell could mean: one, none, or several where it is ambiguous."""
        if cell in self._ids:
            return [cell]
        parts = [part for part in cell.replace("\\", "/").split("/") if part not in ("", ".")]
        if not parts:
            return []
        tails = ("/".join(parts[start:]) for start in range(len(parts)))
        if exact := next((tail for tail in tails if tail in self._ids), None):
            return [exact]
        folders = [_loose(part) for part in parts[-2::-1]]
        return [
            id_
            for id_ in self._by_name.get(_loose(parts[-1]), [])
            if all(a == b for a, b in zip(folders, _loose(id_).split("/")[-2::-1], strict=False))
        ]

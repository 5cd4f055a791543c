"""Fruits-360, with a model-labelled reconstruction of the Stem/No-stem task. docs/data.md gives the rule."""

import re
from collections import defaultdict
from dataclasses import replace

from fsl_core.data.inference.layouts.folders import class_folders
from fsl_core.data.inference.layouts.layout import Layout, images_in
from fsl_core.data.sources.source import Source
from fsl_core.specs.data import Labels

# fruit -> frames in its sideways clip, the frame that faces the stem, the frame that faces the blossom
CLIPS = {
    "Apple Red 2": (328, 262, 104),
    "Apple Braeburn 1": (328, 145, 305),
    "Apple Golden 2": (328, 115, 278),
    "Apple Granny Smith 1": (328, 50, 208),
    "Apple Red Delicious 1": (328, 88, 240),
    "Pepper Green 1": (296, 128, 278),
    "Pepper Red 1": (296, 98, 248),
    "Pepper Yellow 1": (296, 224, 80),
    "Tomato 3": (328, 122, 285),
    "Pomegranate 1": (328, 210, 62),
    "Kaki 1": (328, 280, 119),
    "Nectarine 1": (328, 240, 88),
}
_FRAME = re.compile(r"(?:^|/)(?:Training|Test)/([^/]+)/(r_|)(\d+)_100\.jpg$")


def fruits360(source: Source) -> Layout | None:
    """Fruits-360 with its Stem/No-stem task, if the source is that."""
    frames: dict[tuple[str, str], dict[int, str]] = defaultdict(dict)
    for id_ in source.stamps:
        if match := _FRAME.search(id_):
            fruit = match[1] if match[1] in CLIPS else f"{match[1]} 1"  # older releases leave out the 1
            frames[fruit, match[2]][int(match[3])] = id_
    labels: Labels = {"fruit": {}, "stem": {}, "clip": {}}
    for fruit in CLIPS:
        for clip, ids in _clips(fruit, frames[fruit, "r_"], frames[fruit, ""]).items():
            for id_ in ids:
                labels["fruit"][id_] = fruit
                labels["stem"][id_] = "stem" if clip.endswith("end") else "no-stem"
                labels["clip"][id_] = f"{fruit} / {clip}"
    if not labels["stem"]:
        return None
    folders = class_folders(source, images_in(source))
    return replace(folders, name="Fruits-360 (stem and clip are model-labelled)", labels=folders.labels | labels)


def _clips(fruit: str, sideways: dict[int, str], upright: dict[int, str]) -> dict[str, list[str]]:
    length, stem, blossom = CLIPS[fruit]

    def around(centre: int, reach: int) -> list[str]:
        numbers = ((centre + step) % length for step in range(-reach, reach + 1, 2))
        return [sideways[number] for number in numbers if number in sideways]

    clear = [id_ for n, id_ in sorted(upright.items()) if not (fruit == "Pepper Yellow 1" and 115 <= n <= 215)]
    return {
        "stem end": around(stem, 26),
        "blossom end": around(blossom, 26),
        "side 1": around(stem + (blossom - stem) % length // 2, 10),
        "side 2": around(blossom + (stem - blossom) % length // 2, 10),
        "upright": [clear[i * len(clear) // 32] for i in range(32)] if clear else [],
    }

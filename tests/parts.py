import numpy as np
from PIL import Image

COLOURS = {"good": None, "rust": (230, 40, 0), "ink": (0, 30, 230)}
SIDE, CELL = 64, 8


def write_parts(folder, seed=0):
    """Ten striped parts of each kind, under lights of their own. A defect fills one cell, which its mask shows."""
    generator = np.random.default_rng(seed)
    for kind, colour in COLOURS.items():
        (folder / kind).mkdir(parents=True)
        for number in range(10):
            stripes = 20 * np.sin(np.arange(SIDE) + generator.uniform(0, 7))[:, None]
            pixels = generator.normal(generator.uniform(110, 140), 4, (SIDE, SIDE, 3)) + stripes
            mask = np.zeros((SIDE, SIDE), np.uint8)
            if colour:
                top, left = CELL * generator.integers(1, 7, 2)
                mask[top : top + CELL, left : left + CELL] = 255
                pixels[mask > 0] = colour
            Image.fromarray(pixels.astype(np.uint8)).save(folder / f"{kind}/{number}.png")
            Image.fromarray(mask).save(folder / f"{kind}/{number}_mask.png")
    return folder

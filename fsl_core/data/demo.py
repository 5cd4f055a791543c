"""The embedded data set: synthetic fruit on a turntable, labelled by type and by whether the stem faces the camera."""

from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from filelock import FileLock
from PIL import Image

from fsl_core.base.progress import Progress
from fsl_core.base.storage import write_bytes
from fsl_core.data.pixels.images import jpeg

_FRAMES = 50

Colour = tuple[int, int, int]
_SIZE = 144
_vector = partial(np.array, dtype=np.float32)
_LIGHT = _vector([-0.42, 0.56, 0.71])
_UP = _vector([0, 0, 1])
_HALFWAY = (_LIGHT + _UP) / np.linalg.norm(_LIGHT + _UP)


def rendered(cache_dir: Path, progress: Progress) -> Path:
    """The demo's folder, drawn on first use. Its table is written last, so the table proves it whole."""
    folder = cache_dir / "demo" / "1"
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):
        if not (folder / "metadata.csv").exists():
            lines = ["file_name,stem,fruit"]
            for name, frame in product(FRUITS, range(_FRAMES)):
                progress("Rendering the demo", len(lines), len(FRUITS) * _FRAMES)
                lines.append(_draw(folder, name, frame))
            write_bytes(folder / "metadata.csv", "\n".join(lines).encode())
    return folder


def _draw(folder: Path, name: str, frame: int) -> str:
    """Write one frame of one fruit, and return its line of the table."""
    generator = np.random.default_rng([list(FRUITS).index(name), frame])
    facing = frame % 2 == 0
    tilt = generator.uniform(0, 42) if facing else generator.uniform(88, 135)
    write_bytes(folder / name / f"{frame:02d}.jpg", jpeg(render(FRUITS[name], np.radians(tilt), generator)))
    return f"{name}/{frame:02d}.jpg,{'stem' if facing else 'no-stem'},{name}"


@dataclass(frozen=True)
class Fruit:
    """The shape and the colours of one kind of fruit."""

    skin: Colour
    blush: Colour
    length: float = 0.0
    """Stretch along the stem's axis; negative is squat."""
    dent: float = 0.2
    lobes: int = 5
    lobe_depth: float = 0.01
    stripes: float = 0.0
    pores: float = 0.0
    gloss: float = 0.45
    calyx: float = 0.0
    """The sepals' reach, in radians."""
    stem: float = 0.3
    stem_colour: Colour = (88, 58, 30)


_GREEN = (70, 112, 38)
FRUITS = {
    "red apple": Fruit((178, 22, 32), (232, 150, 62), length=-0.03, dent=0.26, stripes=0.5),
    "green apple": Fruit((128, 182, 48), (196, 214, 96), length=-0.02, dent=0.26, stripes=0.1, pores=0.1),
    "orange": Fruit(
        (244, 128, 14), (252, 166, 32), dent=0.05, pores=1, gloss=0.3, calyx=0.2, stem=0.08, stem_colour=_GREEN
    ),
    "lemon": Fruit(
        (246, 214, 40), (222, 216, 70), length=0.24, dent=-0.1, pores=0.8, calyx=0.15, stem=0.08, stem_colour=_GREEN
    ),
    "plum": Fruit((62, 26, 84), (122, 60, 122), length=0.1, dent=0.12, lobes=1, lobe_depth=0.05, gloss=0.3),
    "peach": Fruit((250, 182, 104), (222, 72, 62), dent=0.2, lobes=1, lobe_depth=0.07, gloss=0.06, stem=0.14),
    "tomato": Fruit(
        (218, 36, 22),
        (238, 76, 30),
        length=-0.17,
        dent=0.13,
        lobes=7,
        lobe_depth=0.025,
        gloss=0.8,
        calyx=0.6,
        stem=0.2,
        stem_colour=_GREEN,
    ),
    "green pepper": Fruit(
        (24, 100, 34),
        (58, 132, 40),
        length=0.12,
        dent=0.32,
        lobes=4,
        lobe_depth=0.12,
        gloss=0.8,
        calyx=0.26,
        stem_colour=(104, 140, 56),
    ),
    "yellow pepper": Fruit(
        (250, 190, 14),
        (246, 160, 10),
        length=0.1,
        dent=0.32,
        lobes=3,
        lobe_depth=0.13,
        gloss=0.8,
        calyx=0.26,
        stem_colour=_GREEN,
    ),
    "pumpkin": Fruit(
        (226, 108, 20),
        (240, 150, 44),
        length=-0.24,
        lobes=11,
        lobe_depth=0.07,
        gloss=0.2,
        calyx=0.16,
        stem_colour=(104, 96, 50),
    ),
    "melon": Fruit((30, 84, 40), (150, 192, 104), length=0.14, dent=0.04, stripes=2.5, gloss=0.35, stem=0.2),
    "pomegranate": Fruit(
        (150, 20, 44),
        (206, 74, 66),
        dent=-0.06,
        lobes=6,
        lobe_depth=0.03,
        pores=0.25,
        calyx=0.24,
        stem=0.12,
        stem_colour=(104, 40, 28),
    ),
}


def _turn(axis: int, angle: float) -> np.ndarray:
    matrix = np.eye(3, dtype=np.float32)
    a, b = (axis + 1) % 3, (axis + 2) % 3
    matrix[[a, a, b, b], [a, b, a, b]] = np.cos(angle), -np.sin(angle), np.sin(angle), np.cos(angle)
    return matrix


def _radius(fruit: Fruit, direction: np.ndarray) -> np.ndarray:
    """The skin's distance from the centre, in the fruit's own frame, whose z runs up the stem."""
    height = direction[..., 2]
    around = np.arctan2(direction[..., 1], direction[..., 0])
    dents = np.exp(14 * (height - 1)) + 0.45 * np.exp(18 * (-height - 1))
    grooves = 1 - np.sqrt(np.sin(around * fruit.lobes / 2) ** 2 + 0.02)
    return (
        1
        + fruit.length * height**2
        - fruit.dent * dents
        - 2 * fruit.lobe_depth * grooves * np.sqrt((1 - height**2).clip(0))
    )


def _waves(direction: np.ndarray, frequency: float, generator: np.random.Generator) -> np.ndarray:
    """Smooth noise on the sphere, of about unit size."""
    axes = generator.normal(0, frequency, (3, 8)).astype(np.float32)
    return np.sin(direction @ axes + generator.uniform(0, 6, 8).astype(np.float32)) @ np.full(8, 0.5, np.float32)


def _mix(under: np.ndarray, over: Colour, amount: np.ndarray) -> np.ndarray:
    return under + (_vector(over) - under) * amount.clip(0, 1)[..., None]


def _skin(
    fruit: Fruit, x: np.ndarray, y: np.ndarray, pose: np.ndarray, pixel: float, generator: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The lit colour and the depth of the skin at these pixels."""
    point = np.column_stack([x, y, np.full_like(x, 0.7)])
    for step in 0.35 / 2.0 ** np.arange(8):  # the depth of the skin under each pixel, by bisection
        reach = np.sqrt(x**2 + y**2 + point[..., 2] ** 2)
        direction = point @ pose / reach[..., None]
        radius = _radius(fruit, direction)
        point[..., 2] += float(step) * np.sign(radius - reach)
    nudges = np.eye(3, dtype=np.float32) * 0.01
    slope = np.stack([_radius(fruit, direction + nudge) - radius for nudge in nudges], -1) * 100
    normal = (direction - slope + direction * (slope * direction).sum(-1, keepdims=True)) @ pose.T
    normal[..., :2] += 0.035 * fruit.pores * np.column_stack([_waves(direction, 40, generator) for _ in "xy"])
    normal /= np.linalg.norm(normal, axis=-1, keepdims=True)

    polar = np.arccos(direction[..., 2].clip(-1, 1))
    around = np.arctan2(direction[..., 1], direction[..., 0])
    streaks = np.sin(13 * around + 0.7 * _waves(direction, 6, generator)) * np.sin(polar)
    blush = 0.3 + 0.22 * _waves(direction, 1.3, generator) + 0.3 * fruit.stripes * streaks
    colour = _mix(_vector(fruit.skin), fruit.blush, blush)
    colour = _mix(colour, (74, 56, 26), 0.75 * np.exp(-((polar / 0.2) ** 2)))
    sepals = fruit.calyx * (0.35 + 0.65 * np.abs(np.cos(2.5 * around)) ** (1 + 6 * fruit.calyx))
    colour = _mix(colour, fruit.stem_colour, (sepals - polar) / pixel)
    light = (0.42 + 0.62 * (normal @ _LIGHT).clip(0) + 0.14 * (-normal[..., 1]).clip(0)) * generator.uniform(0.94, 1.06)
    shine = fruit.gloss * (normal @ _HALFWAY).clip(0) ** (20 + 70 * fruit.gloss)
    return colour * light[..., None] + 230 * shine[..., None], point[..., 2]


def render(fruit: Fruit, tilt: float, generator: np.random.Generator) -> Image.Image:
    """Draw a dented, lobed sphere with a patterned skin, a calyx and a stem, lit from the upper left.

    `tilt` is the angle between the stem and the direction of the camera.
    """
    pose = _turn(2, generator.normal(0, 0.5)) @ _turn(0, -tilt) @ _turn(2, generator.uniform(0, 2 * np.pi))
    span = np.linspace(-1, 1, _SIZE, dtype=np.float32) * generator.uniform(1.42, 1.56)
    x, y = np.meshgrid(span + generator.normal(0, 0.03), -span - 0.04)
    pixel = span[1] - span[0]
    outline = _radius(fruit, np.dstack([x, y, 0 * x]) @ pose / np.hypot(x, y)[..., None])
    cover = ((outline - np.hypot(x, y)) / pixel + 0.5).clip(0, 1)
    on, depth = cover > 0, np.full_like(x, -9)
    colour, depth[on] = _skin(fruit, x[on], y[on], pose, pixel, generator)

    floor = float(y[np.hypot(x, y) < outline].min())
    plate = (1 - np.hypot(x / 1.34, (y - floor - 0.08) / 0.36)) / (2 * pixel)
    image = _mix(_vector([247, 246, 243]) - 4 * y[..., None], (222, 220, 216), plate)
    image *= 1 - 0.42 * np.exp(-(((x - 0.1) / 0.75) ** 2) - ((y - floor - 0.03) / 0.17) ** 2)[..., None]
    image[on] += (colour - image[on]) * cover[on, None]

    base = float(_radius(fruit, _UP))
    for along in np.linspace(0, 1, 12):  # the stem, as a bent string of beads
        bx, by, bz = pose @ _vector([0.45 * fruit.stem * along**2, 0, base + 1.3 * fruit.stem * along])
        width = 0.045 + 0.1 * min(fruit.calyx, 0.3) + 0.012 * along
        at = np.ix_(abs(y[:, 0] - by) < 2 * width, abs(x[0] - bx) < 2 * width)
        across, up = x[at] - bx, y[at] - by
        inside = ((width - np.hypot(across, up)) / pixel + 0.5).clip(0, 1) * (bz + width > depth[at])
        lit = 0.75 + 0.3 * along + 0.3 * (up - across) / width
        image[at] += (_vector(fruit.stem_colour) * lit[..., None] - image[at]) * inside[..., None]
    return Image.fromarray(image.clip(0, 255).astype(np.uint8))

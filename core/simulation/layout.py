"""The simulated valley's landforms and dates. Lengths are in metres; y increases southwards."""

from dataclasses import dataclass
from datetime import date

RESOLUTION_M = 10
SHAPE = (760, 1000)  # rows, columns

# A node of an axis: x, y, elevation, half-width.
type Node = tuple[float, float, float, float]


@dataclass(frozen=True)
class Glacier:
    """A glacier's trough, from its head to the moraine dam. Distances are along `nodes`."""

    name: str
    nodes: tuple[Node, ...]
    debris_start_m: float
    pond_reach_m: tuple[float, float]
    moraine_height_m: float


@dataclass(frozen=True)
class Tarn:
    """A lake in a bedrock basin."""

    x: float
    y: float
    radius_m: float


@dataclass(frozen=True)
class Asset:
    """A point beside the river of VALLEYS[valley_index]; `offset_m` is towards its right bank."""

    name: str
    kind: str
    valley_index: int
    y: float
    offset_m: float


@dataclass(frozen=True)
class Acquisition:
    """The state of the valley on one date. Tuples are in the order of GLACIERS."""

    day: date
    lake_lengths_m: tuple[float, ...]  # from the dam to the glacier's terminus
    frozen_fractions: tuple[float, ...]
    is_drained: tuple[bool, ...]
    snowline_m: float


GLACIERS = (
    Glacier(
        "Main glacier",
        (
            (8800, 1100, 5950, 560),
            (8250, 1600, 5600, 480),
            (7450, 2450, 5270, 360),
            (6400, 3050, 5110, 350),
            (5400, 3350, 5010, 340),
            (4600, 3700, 5010, 320),
            (3950, 4150, 5010, 200),
        ),
        debris_start_m=1700,
        pond_reach_m=(2200, 4120),
        moraine_height_m=45,
    ),
    Glacier(
        "North glacier",
        (
            (3570, 880, 5800, 380),
            (3250, 1250, 5520, 300),
            (2900, 1650, 5230, 190),
            (2700, 1950, 5230, 190),
            (2600, 2200, 5230, 130),
        ),
        debris_start_m=850,
        pond_reach_m=(0, 0),
        moraine_height_m=30,
    ),
)

# Valley floors, from head to mouth. The first ones lie below GLACIERS, in the same order.
VALLEYS: tuple[tuple[Node, ...], ...] = (
    (
        (8800, 1100, 5900, 420),
        (8250, 1600, 5550, 380),
        (7450, 2450, 5220, 450),
        (6400, 3050, 5070, 560),
        (5400, 3350, 4990, 600),
        (4600, 3700, 4950, 600),
        (3950, 4150, 4900, 500),
        (3100, 4650, 4780, 300),
        (2200, 5350, 4660, 330),
        (1300, 6350, 4520, 230),
        (500, 7590, 4380, 160),
    ),
    (
        (3570, 880, 5750, 270),
        (3250, 1250, 5480, 230),
        (2900, 1650, 5210, 280),
        (2700, 1950, 5180, 320),
        (2600, 2200, 5140, 280),
        (2150, 3000, 4980, 110),
        (2150, 4000, 4850, 70),
        (2550, 5060, 4708, 60),
    ),
    (
        (7000, 5700, 5200, 260),
        (5900, 5750, 5040, 300),
        (4700, 6100, 4900, 260),
        (3400, 5900, 4770, 70),
        (2400, 6150, 4650, 50),
        (1300, 6350, 4520, 60),
    ),
    (
        (5700, 1000, 5520, 230),
        (5400, 1900, 5300, 110),
        (5250, 2600, 5060, 40),
        (4400, 3150, 4990, 40),
        (3650, 3800, 4900, 40),
        (3300, 4530, 4805, 40),
    ),
    ((8900, 4100, 5450, 250), (9400, 5400, 5150, 120), (9990, 6700, 4900, 100)),
    ((900, 1000, 5350, 200), (500, 2300, 5050, 120), (0, 3600, 4800, 80)),
    ((7700, 7300, 5250, 150), (7100, 7590, 5100, 100)),
    ((4900, 7400, 5150, 100), (4100, 7590, 5000, 100)),
)
TARNS = (Tarn(5900, 5900, 190), Tarn(4750, 6150, 95), Tarn(5680, 1080, 110))

ACQUISITIONS = (
    Acquisition(date(2018, 10, 24), (1150, 600), (0.3, 0), (False, False), snowline_m=5720),
    Acquisition(date(2024, 11, 3), (1600, 600), (0.4, 0), (False, True), snowline_m=5780),
)

ASSETS = (
    Asset("Summer pasture", "settlement", 1, 3500, 60),
    Asset("Upper village", "village", 0, 4750, -150),
    Asset("Upper bridge", "bridge", 1, 4500, 0),
    Asset("Lower village", "village", 0, 5800, 140),
    Asset("Lower bridge", "bridge", 0, 6600, 0),
    Asset("Power plant", "power plant", 0, 7150, -60),
)

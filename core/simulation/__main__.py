"""Writes the simulated valley: `python -m tarnmap.core.simulation DIRECTORY`."""

import sys
from pathlib import Path

from .files import write_valley

write_valley(Path(sys.argv[1]))
print("This valley is simulated. To map a real scene: make demo SCENE=… DEM=…")

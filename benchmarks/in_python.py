"""Prints the run times of the Python API, in seconds, as JSON.

The argument is a file that maps each label to a command and its parameters. All run in one process.
"""

import json
import sys
import time
from pathlib import Path

from tarnmap import api
from tarnmap.jobs.registry import JOBS_BY_COMMAND


def time_functions(plan_path: str) -> dict[str, float]:
    """Time the function of each command of the plan, in order."""
    plan = json.loads(Path(plan_path).read_text(encoding="utf-8"))
    seconds_by_label = {}
    for label, (command, parameters) in plan.items():
        function = getattr(api, JOBS_BY_COMMAND[command].task.partition(":")[2])
        start_time = time.perf_counter()
        function(parameters.pop("input"), **parameters)
        seconds_by_label[label] = time.perf_counter() - start_time
    return seconds_by_label


if __name__ == "__main__":
    print(json.dumps(time_functions(sys.argv[1])))

"""Race every job against its peers: python -m benchmarks [job ...]"""

import argparse

from benchmarks import report
from benchmarks.data import Variant
from benchmarks.jobs import JOBS
from benchmarks.race import race

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("jobs", nargs="*", help=f"any of: {', '.join(JOBS)}")
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--scale", type=float, default=1.0, help="multiplies the large dimensions")
parser.add_argument("--correlation", type=float, default=0.5, help="between neighbouring columns")
parser.add_argument("--density", type=float, default=1.0, help="multiplies the number of true non-zeros")
parser.add_argument("--form", choices=["C", "F", "float32", "pandas"], default="C")
parser.add_argument("--alone", action="store_true", help="leave the peers out")
parser.add_argument("--smoke", action="store_true", help="time each contestant once")
parser.add_argument("--chart", help="write a chart to this file")
arguments = parser.parse_args()
if unknown := set(arguments.jobs) - set(JOBS):
    parser.error(f"unknown jobs: {', '.join(unknown)}")

variant = Variant(arguments.seed, arguments.scale, arguments.correlation, arguments.density, arguments.form)
results = []
for name in arguments.jobs or JOBS:
    results.append(result := race(JOBS[name](variant), peers=not arguments.alone, most=1 if arguments.smoke else 25))
    ours = f"{result['job']}: {report.duration(result['seconds'])}, default tol {report.duration(result['default'])}"
    print(ours, *report.details(result), sep="\n    ", flush=True)
if not arguments.alone:
    print(f"\n{report.table(results)}\n\n† did not come within 1e-6 at any setting; its tightest is shown.")
if arguments.chart:
    report.chart(results, arguments.chart)

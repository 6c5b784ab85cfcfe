"""Race every job against its peers: python -m benchmarks [job ...]"""

import argparse
import warnings
from dataclasses import fields
from pathlib import Path

from benchmarks import report
from benchmarks.data import Variant
from benchmarks.jobs import JOBS, SETS
from benchmarks.race import race
from benchmarks.real import REAL_JOBS

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("jobs", nargs="*", help=f"any of: {', '.join(JOBS)}; with --real: {', '.join(REAL_JOBS)}")
parser.add_argument("--real", type=Path, metavar="FOLDER", help="race on the published data sets in this folder")
parser.add_argument("--set", choices=SETS, default="main", help="or single lassos, fixed effects or custom terms")
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--scale", type=float, default=1.0, help="multiplies the large dimensions")
parser.add_argument("--correlation", type=float, default=0.5, help="between neighbouring columns")
parser.add_argument("--common", type=float, default=0.0, help="the size of a factor that all columns share")
parser.add_argument("--density", type=float, default=1.0, help="multiplies the number of true non-zeros")
parser.add_argument("--form", choices=["C", "F", "float32", "pandas"], default="C")
parser.add_argument("--weighted", action="store_true", help="give the rows weights")
parser.add_argument("--standardised", action="store_true", help="columns in raw units, with standardised penalties")
parser.add_argument("--alone", action="store_true", help="leave the peers out")
parser.add_argument("--smoke", action="store_true", help="time each contestant once")
parser.add_argument("--chart", help="write a chart to this file")
arguments = parser.parse_args()
jobs = REAL_JOBS if arguments.real else SETS[arguments.set]
if unknown := set(arguments.jobs) - set(jobs):
    parser.error(f"unknown jobs: {', '.join(unknown)}")

source = arguments.real or Variant(*(getattr(arguments, field.name) for field in fields(Variant)))
results = []
warnings.simplefilter("ignore")
for name in arguments.jobs or jobs:
    results.append(result := race(jobs[name](source), peers=not arguments.alone, most=1 if arguments.smoke else 200))
    ours = f"{result['job']}: {report.duration(result['seconds'])}, default tol {report.duration(result['default'])}"
    print(ours, *report.details(result), sep="\n    ", flush=True)
if not arguments.alone:
    print(f"\n{report.table(results)}\n\n† did not come within 1e-6 at any setting; its tightest is shown.")
if arguments.chart:
    report.chart(results, arguments.chart)

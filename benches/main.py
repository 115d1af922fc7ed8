"""Measures leakscan beside its peers, and prints Markdown tables. Run it alone on a quiet machine."""

from __future__ import annotations

import argparse
import tempfile
from pathlib import Path

import attach
import overhead
import scale
import watch
from profilers import PROFILERS


def main() -> None:
    parser = argparse.ArgumentParser(prog="benches/run", description=__doc__)
    parser.add_argument("--only", choices=["overhead", "scale", "watch", "attach"], help="run one part")
    parser.add_argument(
        "--workloads", nargs="+", choices=overhead.WORKLOADS, default=list(overhead.WORKLOADS)
    )
    parser.add_argument("--profilers", nargs="+", choices=PROFILERS, default=list(PROFILERS))
    parser.add_argument("--pairs", type=int, default=9, help="pairs of runs for leakscan (default: 9)")
    parser.add_argument("--peer-pairs", type=int, default=3, help="pairs of runs for the others (default: 3)")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if args.only in (None, "overhead"):
            overhead.run(args.workloads, args.profilers, args.pairs, args.peer_pairs, Path(folder))
        if args.only in (None, "scale"):
            scale.run(Path(folder))
        if args.only in (None, "watch"):
            watch.run(Path(folder))
        if args.only in (None, "attach"):
            attach.run(Path(folder))


if __name__ == "__main__":
    main()

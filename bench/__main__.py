"""Prints the tables of docs/performance.md. Needs Linux, the `test` extra, and Go to build the Collector."""

import argparse
import platform
import tempfile
from pathlib import Path

from bench import ingest, latency, memory, reading, redaction, stores


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument(
        "parts", nargs="*", help="of python, collector, latency, executor, redaction, reading and memory"
    )
    parser.add_argument("--scale", type=float, default=1, help="multiplies every size and duration")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--stores", type=Path, help="keep the large stores here, and use them again")
    options = parser.parse_args()
    scale, runs = options.scale, options.runs

    def read_stores() -> None:
        with tempfile.TemporaryDirectory() as scratch:
            folder = options.stores or Path(scratch)
            small, large = (stores.build(folder / str(count), count) for count in (int(1e6 * scale), int(1e7 * scale)))
            reading.commands(small, large, runs)
            reading.whole_store(small, runs)
            reading.verify(small, large, runs)
            reading.console(large, runs)
            reading.sizes(large)

    parts = {
        "python": lambda: ingest.against_python(scale, runs),
        "collector": lambda: ingest.against_collector(scale, runs),
        "latency": lambda: latency.acknowledgements(scale, runs),
        "executor": lambda: latency.executor(scale, runs),
        "redaction": redaction.growth,
        "reading": read_stores,
        "memory": lambda: (memory.by_request_size(), memory.over_time(600 * scale)),
    }
    if unknown := set(options.parts) - parts.keys():
        parser.error(f"unknown part: {', '.join(unknown)}")
    print(f"Python {platform.python_version()} on {platform.system()} {platform.machine()}; medians of {runs} runs")
    for name in options.parts or parts:
        parts[name]()


if __name__ == "__main__":
    main()

"""Times trel beside a peer, and prints the result as a row of a Markdown table."""

import math
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass
class Result:
    """The medians of several runs. Memory is that of the largest process."""

    wall: float
    mebibytes: float
    output: bytes

    def __str__(self) -> str:
        return f"{self.wall * 1000:,.0f} ms, {self.mebibytes:.0f} MiB"


def measure(command: list[str], runs: int) -> Result:
    samples = []
    with tempfile.TemporaryFile() as output:
        for _ in range(runs):
            output.seek(0)
            start = time.perf_counter()
            process = subprocess.Popen(command, stdout=output, stderr=subprocess.DEVNULL)
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(status)
            # diff exits with 1 when there are differences.
            if process.returncode != int(command[1] == "diff"):
                sys.exit(f"failed: {' '.join(command)}")
            samples.append((time.perf_counter() - start, usage.ru_maxrss / 1024))
        output.seek(0)
        wall, mebibytes = (statistics.median(column) for column in zip(*samples))
        return Result(wall, mebibytes, output.read())


def row(work: str, result: str, target: str, is_met: bool) -> bool:
    print(f"| {work} | {result} | {target} | {'met' if is_met else 'MISSED'} |", flush=True)
    return is_met


@dataclass
class Bench:
    """Each method prints a row, and returns whether its target is met."""

    program: str
    runs: int

    def trel(self, command: list[str]) -> Result:
        return measure([self.program, *command], 3 * self.runs)

    def compare(self, work: str, command: list[str], target: int) -> bool:
        """trel must print the same bytes as the peer's command, that many times faster and in no more memory."""
        ours, peer = self.trel(command), command[0]
        if not shutil.which(peer):
            return row(work, f"{ours}; not compared, since {peer} is not on PATH", f"at least {target} times", False)
        theirs = measure(command, self.runs)
        if ours.output != theirs.output:
            sys.exit(f"{work}: the outputs differ")
        speedup = theirs.wall / ours.wall
        is_met = speedup >= target and ours.mebibytes <= theirs.mebibytes
        return row(work, f"{ours}; {peer} {theirs}; {speedup:.0f} times faster", f"at least {target} times", is_met)

    def grows_linearly(self, work: str, generate: Callable[[int], list[str]], most_seconds: float = math.inf) -> bool:
        """`generate` gives the command for that many objects."""
        base, large = self.trel(generate(1_000)), self.trel(generate(10_000))
        slower, larger = large.wall / base.wall, large.mebibytes / base.mebibytes
        result = f"{large}; {slower:.1f} times the time and {larger:.1f} times the memory"
        target = "at most 12 times" + (f", under {most_seconds} s" if math.isfinite(most_seconds) else "")
        is_met = max(slower, larger) <= 12 and large.wall < most_seconds
        return row(f"{work}: 10,000 objects against 1,000", result, target, is_met)

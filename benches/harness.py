"""What the benchmarks share: the objects that they generate, and timing trel beside a peer."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass

SERVICE = """\
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: NAME
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: NAME
data:
  level: info
---
apiVersion: v1
kind: Service
metadata:
  name: NAME
spec:
  clusterIP: None
  selector:
    app: NAME
  ports:
  - port: 80
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: NAME
spec:
  replicas: 0
  selector:
    matchLabels:
      app: NAME
  template:
    metadata:
      labels:
        app: NAME
    spec:
      serviceAccountName: NAME
      containers:
      - name: app
        image: example.com/app:1
        envFrom:
        - configMapRef:
            name: NAME
"""


@dataclass
class Result:
    """The medians of several runs. Processor time and memory include child processes."""

    wall: float
    processor: float
    mebibytes: float
    output: bytes

    def __str__(self) -> str:
        return f"{self.wall * 1000:.0f} ms wall, {self.processor * 1000:.0f} ms CPU, {self.mebibytes:.0f} MiB"


def measure(command: list[str], runs: int) -> Result:
    samples = []
    with tempfile.TemporaryFile() as output:
        for _ in range(runs):
            output.seek(0)
            start = time.perf_counter()
            process = subprocess.Popen(command, stdout=output, stderr=subprocess.DEVNULL)
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(status)
            if process.returncode:
                sys.exit(f"failed: {' '.join(command)}")
            samples.append((time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024))
        output.seek(0)
        wall, processor, mebibytes = (statistics.median(column) for column in zip(*samples))
        return Result(wall, processor, mebibytes, output.read())


def arguments(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("trel", help="a release build of trel")
    parser.add_argument("--runs", type=int, default=5, help="runs of the peer; trel gets three times as many")
    parser.add_argument("--clock", choices=["wall", "processor"], default="wall", help="processor suits a busy machine")
    return parser


@dataclass
class Bench:
    options: argparse.Namespace

    def trel(self, command: list[str]) -> Result:
        return measure([self.options.trel, *command], 3 * self.options.runs)

    def ratio(self, slow: Result, fast: Result) -> float:
        return float(getattr(slow, self.options.clock) / getattr(fast, self.options.clock))

    def compare(self, title: str, command: list[str], target: int) -> bool:
        """Whether trel prints the same bytes as the peer's command, that many times faster and in no more memory."""
        theirs, ours = measure(command, self.options.runs), self.trel(command)
        if ours.output != theirs.output:
            sys.exit(f"{title}: the outputs differ")
        speedup = self.ratio(theirs, ours)
        print(f"{title}: {speedup:.0f} times faster (target {target})\n  {command[0]:10} {theirs}\n  trel       {ours}")
        return speedup >= target and ours.mebibytes <= theirs.mebibytes

    def grows_linearly(self, title: str, small: list[str], tenfold: list[str]) -> bool:
        base, large = self.trel(small), self.trel(tenfold)
        growth = self.ratio(large, base)
        print(f"{title}: {growth:.1f} times as long as a tenth of that (target at most 12)\n  trel       {large}")
        return growth <= 12

#!/usr/bin/env python3
"""Times `trel kustomize build` beside the kustomize on PATH, after checking that both print the same bytes.

Exits 1 if a target is missed.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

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

KUSTOMIZATION = """\
resources: [services.yaml]
namePrefix: eu-
namespace: shop
labels:
- pairs: {team: payments}
  includeSelectors: true
images:
- {name: example.com/app, newTag: "2"}
patches:
- target: {kind: Deployment}
  patch: |
    kind: Deployment
    metadata: {name: any}
    spec:
      template:
        spec:
          containers:
          - name: app
            resources: {limits: {memory: 64Mi}}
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


def generate(folder: Path, objects: int) -> Path:
    folder /= str(objects)
    folder.mkdir()
    services = (SERVICE.replace("NAME", f"service-{number}") for number in range(objects // 4))
    (folder / "services.yaml").write_text("".join(services))
    (folder / "kustomization.yaml").write_text(KUSTOMIZATION)
    return folder


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trel", help="a release build of trel")
    parser.add_argument("--argo-cd", type=Path, help="the folder manifests/ha/cluster-install of an Argo CD checkout")
    parser.add_argument("--runs", type=int, default=5, help="runs of kustomize; trel gets three times as many")
    parser.add_argument("--clock", choices=["wall", "processor"], default="wall", help="processor suits a busy machine")
    options = parser.parse_args()

    def trel(folder: Path) -> Result:
        return measure([options.trel, "kustomize", "build", str(folder)], 3 * options.runs)

    def ratio(slow: Result, fast: Result) -> float:
        return float(getattr(slow, options.clock) / getattr(fast, options.clock))

    def compare(title: str, folder: Path, target: int) -> bool:
        theirs, ours = measure(["kustomize", "build", str(folder)], options.runs), trel(folder)
        if ours.output != theirs.output:
            sys.exit(f"{title}: the outputs differ")
        speedup = ratio(theirs, ours)
        print(f"{title}: {speedup:.0f} times faster (target {target})\n  kustomize  {theirs}\n  trel       {ours}")
        return speedup >= target

    with tempfile.TemporaryDirectory() as temporary:
        small, large = generate(Path(temporary), 1_000), generate(Path(temporary), 10_000)
        met = [compare("Argo CD HA", options.argo_cd, 15)] if options.argo_cd else []
        met.append(compare("1,000 objects", small, 50))
        base, tenfold = trel(small), trel(large)
        growth = ratio(tenfold, base)
        print(f"10,000 objects: {growth:.1f} times as long as 1,000 (target at most 12)\n  trel       {tenfold}")
    return 0 if all(met) and growth <= 12 else 1


if __name__ == "__main__":
    sys.exit(main())

#!/usr/bin/env python3
"""Times trel's renderers beside the ytt and kustomize on PATH. Exits 1 if a target is missed."""

import argparse
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import inputs
from harness import Bench


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trel", help="a release build of trel")
    parser.add_argument("--runs", type=int, default=5, help="runs of a peer; trel gets three times as many")
    parser.add_argument("--cf-for-k8s", type=Path, help="a checkout of cloudfoundry/cf-for-k8s")
    parser.add_argument("--argo-cd", type=Path, help="a checkout of argoproj/argo-cd")
    options = parser.parse_args()
    bench, met = Bench(options.trel, options.runs), []

    if options.cf_for_k8s:
        files = (f"--file={options.cf_for_k8s / name}" for name in ("config", "sample-cf-install-values.yml"))
        met.append(bench.compare("ytt: cf-for-k8s", ["ytt", *files], 12))
    if options.argo_cd:
        folder = options.argo_cd / "manifests/ha/cluster-install"
        met.append(bench.compare("kustomize: Argo CD HA", ["kustomize", "build", str(folder)], 25))
    with tempfile.TemporaryDirectory() as temporary:

        def fresh(generate: Callable[[Path, int], list[str]]) -> Callable[[int], list[str]]:
            return lambda objects: generate(Path(tempfile.mkdtemp(dir=temporary)), objects)

        met.append(bench.compare("ytt: 10,000 generated objects", fresh(inputs.ytt)(10_000), 5))
        met.append(bench.compare("kustomize: 1,000 generated objects", fresh(inputs.kustomize)(1_000), 100))
        met.append(bench.grows_linearly("ytt", fresh(inputs.ytt)))
        met.append(bench.grows_linearly("kustomize", fresh(inputs.kustomize)))
        met.append(bench.grows_linearly("Helm", fresh(inputs.helm)))
        met.append(bench.grows_linearly("OpenShift", fresh(inputs.openshift)))
        met.append(bench.grows_linearly("The whole pipeline", fresh(inputs.pipeline), most_seconds=1))
        met.append(bench.grows_linearly("diff", fresh(inputs.diff)))
        met.append(bench.grows_linearly("Warnings", fresh(inputs.warnings)))
    if not (options.cf_for_k8s and options.argo_cd):
        print("| cf-for-k8s or Argo CD | left out: no checkout was named | | |")
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())

#!/usr/bin/env python3
"""Times trel's tree commands on a checkout of onedr0p/home-ops, beside the flux on PATH. Exits 1 if a target is missed."""

import argparse
import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

from harness import Bench, measure, row

TREE = ["--tree", "kubernetes/flux/cluster"]
VALUES = Path("kubernetes/apps/default/radarr/app/helmrelease.yaml")


def time_flux(objects: bytes, scratch: Path) -> tuple[int, float]:
    """How many Kustomizations there are, and how long `flux build` takes for them all, one after the other."""
    found = [one for one in json.loads(objects)["items"] if one["apiVersion"].startswith("kustomize.toolkit.")]
    seconds = 0.0
    for one in found:
        file = scratch / "kustomization.json"
        file.write_text(json.dumps(one))
        named = [one["metadata"]["name"], "--namespace", one["metadata"]["namespace"], "--path", one["spec"]["path"]]
        seconds += measure(
            ["flux", "build", "kustomization", *named, f"--kustomization-file={file}", "--dry-run"], 3
        ).wall
    return len(found), seconds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trel", type=Path, help="a release build of trel")
    parser.add_argument("checkout", type=Path, help="it is copied, and the chart of radarr is fetched once")
    options = parser.parse_args()
    bench = Bench(str(options.trel.resolve()), 5)
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        os.chdir(shutil.copytree(options.checkout, scratch / "checkout", symlinks=True))
        os.environ["TREL_CACHE_DIR"] = str(scratch / "cache")

        ours = bench.trel(["render", *TREE, "--skip-charts", "--output=json"])
        count, theirs = time_flux(ours.output, scratch)
        speedup = theirs / ours.wall
        result = f"{ours}; flux build {theirs:.1f} s; {speedup:.0f} times faster"
        met = [row(f"A tree of {count} Kustomizations", result, "at least 20 times", speedup >= 20)]

        VALUES.write_text(VALUES.read_text().replace("LEVEL: info", "LEVEL: debug", 1))
        diff = bench.trel(["diff", *TREE, "--base=HEAD"])
        if b"~ Deployment default/radarr" not in diff.output:
            sys.exit("the diff lacks the Deployment")
        met.append(row("Its diff for one line of a chart's values", str(diff), "under 1 s", diff.wall < 1))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())

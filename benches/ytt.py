#!/usr/bin/env python3
"""Times `trel ytt` beside the ytt on PATH, after checking that both print the same bytes.

Exits 1 if a target is missed.
"""

import sys
import tempfile
from pathlib import Path

from harness import SERVICE, Bench, arguments

OVERLAYS = """\
#@ load("@ytt:overlay", "overlay")
#@overlay/match by=overlay.all, expects="1+"
---
metadata:
  #@overlay/match missing_ok=True
  labels: {team: payments}
#@overlay/match by=overlay.subset({"kind": "Deployment"}), expects="1+"
---
spec:
  template:
    spec:
      containers:
      #@overlay/match by="name"
      - name: app
        #@overlay/match missing_ok=True
        resources: {limits: {memory: 64Mi}}
"""


def generate(folder: Path, objects: int) -> list[str]:
    folder /= str(objects)
    folder.mkdir()
    loop = f'#@ for number in range({objects // 4}):\n#@ name = "service-" + str(number)\n'
    (folder / "services.yml").write_text(loop + SERVICE.replace("NAME", "#@ name") + "#@ end\n")
    (folder / "overlays.yml").write_text(OVERLAYS)
    return ["ytt", "-f", str(folder)]


def main() -> int:
    parser = arguments(__doc__)
    parser.add_argument("--cf-for-k8s", type=Path, help="a checkout of cloudfoundry/cf-for-k8s")
    options = parser.parse_args()
    bench, met = Bench(options), []
    if options.cf_for_k8s:
        inputs = [options.cf_for_k8s / name for name in ("config", "sample-cf-install-values.yml")]
        met.append(bench.compare("cf-for-k8s", ["ytt", *(f"--file={path}" for path in inputs)], 5))
    with tempfile.TemporaryDirectory() as temporary:
        small, large = generate(Path(temporary), 1_000), generate(Path(temporary), 10_000)
        met.append(bench.compare("10,000 objects", large, 5))
        met.append(bench.grows_linearly("10,000 objects", small, large))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())

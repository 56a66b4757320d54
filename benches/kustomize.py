#!/usr/bin/env python3
"""Times `trel kustomize build` beside the kustomize on PATH, after checking that both print the same bytes.

Exits 1 if a target is missed.
"""

import sys
import tempfile
from pathlib import Path

from harness import SERVICE, Bench, arguments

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


def generate(folder: Path, objects: int) -> Path:
    folder /= str(objects)
    folder.mkdir()
    services = (SERVICE.replace("NAME", f"service-{number}") for number in range(objects // 4))
    (folder / "services.yaml").write_text("".join(services))
    (folder / "kustomization.yaml").write_text(KUSTOMIZATION)
    return folder


def build(folder: Path) -> list[str]:
    return ["kustomize", "build", str(folder)]


def main() -> int:
    parser = arguments(__doc__)
    parser.add_argument("--argo-cd", type=Path, help="the folder manifests/ha/cluster-install of an Argo CD checkout")
    options = parser.parse_args()
    bench = Bench(options)
    with tempfile.TemporaryDirectory() as temporary:
        small, large = build(generate(Path(temporary), 1_000)), build(generate(Path(temporary), 10_000))
        met = [bench.compare("Argo CD HA", build(options.argo_cd), 15)] if options.argo_cd else []
        met.append(bench.compare("1,000 objects", small, 50))
        met.append(bench.grows_linearly("10,000 objects", small, large))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())

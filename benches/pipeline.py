#!/usr/bin/env python3
"""Times `trel render` on a release whose every object is renamed, relabelled, checksummed and checked by policies.

Exits 1 if 10,000 objects take a second, or more than 12 times as long as 1,000.
"""

import json
import sys
import tempfile
from pathlib import Path

from harness import SERVICE, Bench, arguments

POLICIES = ["cpu-limit-at-least-request", "memory-limit-equals-request", "no-privileged", "pinned-image-tag"]
SPEC = {
    "sources": [{"name": "app", "inline": {}}],
    "overlays": [
        {"snipper": "'metadata:name+': -eu"},
        {"snipper": "'spec:template:metadata:labels:app+': -eu", "target": {"kind": "Deployment"}},
    ],
    "references": {"dangling": "Fail"},
    "policies": [{"builtin": name} for name in POLICIES],
}


def generate(folder: Path, objects: int) -> list[str]:
    source, release = folder / str(objects), folder / "release.json"
    source.mkdir()
    services = (SERVICE.replace("NAME", f"service-{number}") for number in range(objects // 4))
    (source / "services.yaml").write_text("".join(services))
    header = {"apiVersion": "trel.dev/v1alpha1", "kind": "TemplateRelease", "metadata": {"name": "bench"}}
    release.write_text(json.dumps({**header, "spec": SPEC}))
    return ["render", str(release), f"--source=app={source}"]


def main() -> int:
    options = arguments(__doc__).parse_args()
    bench = Bench(options)
    with tempfile.TemporaryDirectory() as temporary:
        small, large = generate(Path(temporary), 1_000), generate(Path(temporary), 10_000)
        is_linear = bench.grows_linearly("10,000 objects", small, large)
        return 0 if is_linear and getattr(bench.trel(large), options.clock) < 1 else 1


if __name__ == "__main__":
    sys.exit(main())

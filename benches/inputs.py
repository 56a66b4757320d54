"""The inputs that the benchmarks generate. Each function fills a folder and returns the command that renders it."""

import json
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

POLICIES = ["cpu-limit-at-least-request", "memory-limit-equals-request", "no-privileged", "pinned-image-tag"]
PIPELINE: dict[str, object] = {
    "overlays": [
        {"snipper": "'metadata:name+': -eu"},
        {"snipper": "'spec:template:metadata:labels:app+': -eu", "target": {"kind": "Deployment"}},
    ],
    "references": {"dangling": "Fail"},
    "policies": [{"builtin": name} for name in POLICIES],
}


def services(objects: int) -> str:
    return "".join(SERVICE.replace("NAME", f"service-{number}") for number in range(objects // 4))


def release(folder: Path, renderer: str, spec: dict[str, object]) -> list[str]:
    header = {"apiVersion": "trel.dev/v1alpha1", "kind": "TemplateRelease", "metadata": {"name": "bench"}}
    sources = [{"name": "app", "inline": {}, "renderer": renderer}]
    file = folder.with_suffix(".json")
    file.write_text(json.dumps({**header, "spec": {"sources": sources, **spec}}))
    return ["render", str(file), f"--source=app={folder}"]


def ytt(folder: Path, objects: int) -> list[str]:
    loop = f'#@ for number in range({objects // 4}):\n#@ name = "service-" + str(number)\n'
    (folder / "services.yml").write_text(loop + SERVICE.replace("NAME", "#@ name") + "#@ end\n")
    (folder / "overlays.yml").write_text(OVERLAYS)
    return ["ytt", "-f", str(folder)]


def kustomize(folder: Path, objects: int) -> list[str]:
    (folder / "services.yaml").write_text(services(objects))
    (folder / "kustomization.yaml").write_text(KUSTOMIZATION)
    return ["kustomize", "build", str(folder)]


def helm(folder: Path, objects: int) -> list[str]:
    (folder / "Chart.yaml").write_text("{apiVersion: v2, name: bench, version: 1.0.0}")
    (folder / "templates").mkdir()
    loop = f"{{{{ range until {objects // 4} }}}}\n{SERVICE.replace('NAME', 'service-{{ . }}')}{{{{ end }}}}"
    (folder / "templates" / "services.yaml").write_text(loop)
    return release(folder, "Helm", {})


def openshift(folder: Path, objects: int) -> list[str]:
    items = services(objects).replace("service-", "${PREFIX}-").replace("\n", "\n  ").replace("  ---", "-")
    head = "apiVersion: template.openshift.io/v1\nkind: Template\nparameters: [{name: PREFIX, value: eu}]\nobjects:\n"
    (folder / "template.yaml").write_text(head + items.removeprefix("--"))
    return release(folder, "OpenShift", {})


def pipeline(folder: Path, objects: int) -> list[str]:
    """Plain files whose every object is renamed, relabelled, checksummed and checked by policies."""
    (folder / "services.yaml").write_text(services(objects))
    return release(folder, "Plain", PIPELINE)


def sharing_config(objects: int, value: str) -> str:
    """One line of JSON: that many workloads, which all read a ConfigMap of as many keys."""
    container = {"name": "app", "image": "example.com/app:1", "envFrom": [{"configMapRef": {"name": "common"}}]}
    spec = {"template": {"spec": {"containers": [container]}}}
    items: list[dict[str, object]] = [
        {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": f"service-{number}"}, "spec": spec}
        for number in range(objects)
    ]
    data = {f"key-{number}": value for number in range(objects)}
    items.append({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "common"}, "data": data})
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": items})


def diff(folder: Path, objects: int) -> list[str]:
    """Every key changes, and so every workload restarts."""
    for side in ("new", "old"):
        (folder / side).mkdir()
        (folder / side / "all.json").write_text(sharing_config(objects, side))
    return ["diff", str(folder / "new"), f"--against={folder / 'old'}"]


def warnings(folder: Path, objects: int) -> list[str]:
    """A policy warns of every workload."""
    (folder / "all.json").write_text(sharing_config(objects, "value"))
    return release(folder, "Plain", {"policies": [{"builtin": "resources-set", "action": "Warn"}]})

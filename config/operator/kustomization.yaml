apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
# The chart with its default values. `make config` writes it.
- manifests.yaml

# Install with `kubectl apply --server-side -k config`.
# Uninstall with `kubectl delete -k config/operator`, which keeps the releases and their stored state.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- ../crds
- namespace.yaml
- operator

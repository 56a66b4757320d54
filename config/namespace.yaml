apiVersion: v1
kind: Namespace
metadata:
  name: trel-system
  labels:
    pod-security.kubernetes.io/enforce: restricted

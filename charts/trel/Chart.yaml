apiVersion: v2
name: trel
description: A Kubernetes operator that renders YAML as data, applies it and keeps it applied
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
keywords: [gitops, ytt, kustomize, helm]
annotations:
  artifacthub.io/license: Apache-2.0

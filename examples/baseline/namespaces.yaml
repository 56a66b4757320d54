apiVersion: v1
kind: Namespace
metadata:
  name: team-sandbox
  labels: {tier: app, stage: canary}
---
apiVersion: v1
kind: Namespace
metadata:
  name: team-search
  labels: {tier: app, size: large}
---
apiVersion: v1
kind: Namespace
metadata:
  name: team-shop
  labels: {tier: app}

apiVersion: trel.dev/v1alpha1
kind: TemplateRelease
metadata: {name: shop}
spec:
  sources: []
  values: {level: info}
  overlays:
  - starlark: |
      load("@trel:k8s", "app", "configmap")
      def transform(objects, values):
          settings = configmap("settings", {"LOG_LEVEL": values.level})
          return [settings] + app("web", "registry.example.com/shop:1.4", resources="200m/256Mi", env_from=[settings])
  policies:
  - builtin: resources-set
  - {builtin: allowed-registries, with: {registries: [registry.example.com]}}

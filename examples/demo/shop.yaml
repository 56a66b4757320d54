# What `make demo` applies: a namespace, a ServiceAccount for trel to act as, and a release.
apiVersion: v1
kind: Namespace
metadata: {name: shop}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: deployer, namespace: shop}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: deployer, namespace: shop}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: edit}
subjects: [{kind: ServiceAccount, name: deployer, namespace: shop}]
---
apiVersion: trel.dev/v1alpha1
kind: TemplateRelease
metadata: {name: shop, namespace: shop}
spec:
  serviceAccountName: deployer
  values:
    greeting: Hello
    replicas: 2
    cache: true
  sources:
  - name: app
    inline:
      shop.yaml: |
        #@ load("@ytt:data", "data")

        #@ def deployment(name, replicas, config=None):
        apiVersion: apps/v1
        kind: Deployment
        metadata:
          name: #@ name
        spec:
          replicas: #@ replicas
          selector:
            matchLabels:
              app: #@ name
          template:
            metadata:
              labels:
                app: #@ name
            spec:
              containers:
              - name: #@ name
                image: #@ "registry.example.com/shop/" + name + ":1.0"
                #@ if config:
                envFrom:
                - configMapRef:
                    name: #@ config
                #@ end
        #@ end

        #@ def service(name, port):
        apiVersion: v1
        kind: Service
        metadata:
          name: #@ name
        spec:
          selector:
            app: #@ name
          ports:
          - port: #@ port
        #@ end

        ---
        apiVersion: v1
        kind: ConfigMap
        metadata:
          name: web
        data:
          GREETING: #@ data.values.greeting
        --- #@ deployment("web", data.values.replicas, config="web")
        --- #@ service("web", 80)

        #@ if data.values.cache:
        --- #@ deployment("cache", 1)
        --- #@ service("cache", 6379)
        #@ end

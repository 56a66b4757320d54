#@ load("@ytt:data", "data")

#@ def deployment(name, replicas, version, sources):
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
      nodeName: node-1
      containers:
      - name: #@ name
        image: #@ "shop/" + name + ":" + version
        envFrom: #@ sources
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

#@ settings = {"configMapRef": {"name": "settings"}}
#@ database = {"secretRef": {"name": "database"}}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
data:
  GREETING: #@ data.values.greeting
---
apiVersion: v1
kind: Secret
metadata:
  name: database
stringData:
  PASSWORD: correct-horse-battery
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: shop
spec:
  rules:
  - http:
      paths:
      - {path: /, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}
      - {path: /search, pathType: Prefix, backend: {service: {name: search, port: {number: 80}}}}
--- #@ service("web", 80)
--- #@ deployment("web", data.values.replicas, data.values.version, [settings, database])
--- #@ deployment("worker", 1, data.values.worker, [database])
#@ if data.values.cache:
--- #@ deployment("cache", 1, "7.2", [])
--- #@ service("cache", 6379)
#@ end

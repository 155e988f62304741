apiVersion: v2
name: davit
description: A Kubernetes controller host that runs sandboxed WebAssembly plugins
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"

apiVersion: v2
name: davit
description: A Kubernetes controller host that runs sandboxed WebAssembly plugins
type: application
version: 0.1.1
appVersion: 0.1.1
kubeVersion: ">=1.30.0-0"

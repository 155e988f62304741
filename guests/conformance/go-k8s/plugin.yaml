apiVersion: davit.dev/v1alpha1
kind: PluginManifest
name: go-k8s
version: 1.0.0
description: Reads, mutates and writes the structs of k8s.io/api.
permissions:
  resources: [{apiGroups: [""], kinds: [Pod], verbs: [list]}]
  events: true
hooks:
  admission:
    - name: limit
      mutating: true
      rules: [{apiGroups: [""], resources: [pods], operations: [CREATE]}]
  reconcile:
    - name: count
      for: [{apiVersion: v1, kind: Service}]
      owns: [{apiVersion: v1, kind: ConfigMap}]

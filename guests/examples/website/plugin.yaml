apiVersion: davit.dev/v1alpha1
kind: PluginManifest
name: website
version: 0.1.0
description: Turns a Website into a Deployment and a Service.
crds: [crd.yaml]
permissions:
  resources:
    - {apiGroups: [apps], kinds: [Deployment], verbs: [get]}
    - {apiGroups: [examples.davit.dev], kinds: [Website], subresource: status, verbs: [patch]}
hooks:
  reconcile:
    - name: sites
      for:
        - {apiVersion: examples.davit.dev/v1, kind: Website}
      owns:
        - {apiVersion: apps/v1, kind: Deployment}
        - {apiVersion: v1, kind: Service}

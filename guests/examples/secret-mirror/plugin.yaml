apiVersion: davit.dev/v1alpha1
kind: PluginManifest
name: secret-mirror
version: 0.1.0
description: Copies an annotated Secret to the namespaces that its annotation selects.
permissions:
  resources:
    - {apiGroups: [""], kinds: [Namespace], verbs: [list]}
  events: true
hooks:
  reconcile:
    # Every Secret is a key, so that one that loses its annotation is called again and loses its copies.
    - name: secrets
      for:
        - {apiVersion: v1, kind: Secret}
      owns:
        - {apiVersion: v1, kind: Secret}

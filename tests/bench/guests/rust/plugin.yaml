apiVersion: davit.dev/v1alpha1
kind: PluginManifest
name: probe
version: 0.1.0
description: Adds up a group of pods, and never answers an admission request.
cache:
  - {apiVersion: v1, kind: Pod}
hooks:
  admission:
    - name: spin
      rules:
        - {apiGroups: [""], resources: [pods], operations: [CREATE]}

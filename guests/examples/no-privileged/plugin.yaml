apiVersion: davit.dev/v1alpha1
kind: PluginManifest
name: no-privileged
version: 0.1.0
description: Refuses pods that have a privileged container, init container or ephemeral container.
hooks:
  admission:
    - name: pods
      rules:
        - {apiGroups: [""], resources: [pods], operations: [CREATE]}
        - {apiGroups: [""], resources: [pods, pods/ephemeralcontainers], operations: [UPDATE]}
      failurePolicy: Fail

apiVersion: davit.dev/v1alpha1
kind: PluginTest
fixtures:
  pod: &pod {apiVersion: v1, kind: Pod, metadata: {name: web, namespace: shop}}
  plain: &plain {name: app, image: app, securityContext: {privileged: false}}
  root: &root {name: root, image: tools, securityContext: {privileged: true}}
cases:
  - name: allows an ordinary pod
    admit: {object: {<<: *pod, spec: {containers: [*plain, {name: bare, securityContext: null}]}}}
    expect: {allowed: true}
  - name: refuses a privileged container, and names it
    admit: {object: {<<: *pod, spec: {containers: [*plain, *root]}}}
    expect: {allowed: false, code: 403, message: "not allowed: root"}
  - name: refuses a privileged init container
    admit: {object: {<<: *pod, spec: {containers: [*plain], initContainers: [*root]}}}
    expect: {allowed: false}
  - name: refuses to add a privileged ephemeral container
    admit:
      subResource: ephemeralcontainers
      oldObject: {<<: *pod, spec: {containers: [*plain]}}
      object: {<<: *pod, spec: {containers: [*plain], ephemeralContainers: [*root]}}
    expect: {allowed: false}
  - name: lets an older privileged pod lose its finalizer
    admit:
      oldObject: {<<: *pod, metadata: {name: web, namespace: shop, finalizers: [example.com/a]}, spec: {containers: [*root]}}
      object: {<<: *pod, spec: {containers: [*root]}}
    expect: {allowed: true}
  - name: refuses a new image in an older privileged container
    admit:
      oldObject: {<<: *pod, spec: {containers: [*root]}}
      object: {<<: *pod, spec: {containers: [{<<: *root, image: other}]}}
    expect: {allowed: false}

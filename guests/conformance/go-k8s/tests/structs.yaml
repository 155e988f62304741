apiVersion: davit.dev/v1alpha1
kind: PluginTest
fixtures:
  pod: &pod
    apiVersion: v1
    kind: Pod
    spec: {containers: [{name: main, resources: {requests: {cpu: "0.25"}}}]}
cases:
  - name: a mutation adds no zero value, drops no unknown field and respells no quantity
    admit:
      object:
        <<: *pod
        metadata: {name: web, namespace: shop}
        spec: {future: true, containers: [{name: main}, {name: other, resources: {requests: {cpu: "0.25"}}}]}
    expect:
      patch: [{op: add, path: /spec/containers/0/resources, value: {$exactly: {limits: {memory: 64Mi}}}}]

  - name: structs are listed and owned
    given:
      objects:
        - {apiVersion: v1, kind: Service, metadata: {name: web, namespace: shop}, spec: {selector: {app: web}}}
        - {<<: *pod, metadata: {name: a, namespace: shop, labels: {app: web}}}
        - {<<: *pod, metadata: {name: b, namespace: shop, labels: {app: web}}}
        - {<<: *pod, metadata: {name: c, namespace: shop}}
    reconcile: {}
    expect:
      objects: [{kind: ConfigMap, metadata: {name: web}, data: {cpu: 500m}}]
      events: [{regarding: {kind: Service, uid: uid-web}, reason: Counted}]

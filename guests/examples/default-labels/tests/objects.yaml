apiVersion: davit.dev/v1alpha1
kind: PluginTest
given:
  settings: {labels: {example.com/team: shop}}
cases:
  - name: labels a pod that has no labels
    admit: {object: {apiVersion: v1, kind: Pod, metadata: {generateName: web-, namespace: shop}}}
    expect: {allowed: true, object: {metadata: {labels: {$exactly: {example.com/team: shop}}}}}
  - name: patches only the missing label
    admit: {object: {apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: shop, labels: {app: web}}}}
    expect: {patch: [{op: add, path: /metadata/labels/example.com~1team, value: shop}]}
  - name: keeps a label that is there, even an empty one
    admit: {object: {apiVersion: v1, kind: Pod, metadata: {name: a, namespace: shop, labels: {example.com/team: ""}}}}
    expect: {patch: []}
  - name: refuses a label that the API server would refuse
    given: {settings: {labels: {team: two words}}}
    configure: {}
    expect: {error: team=two words is not a valid label}

# A Plugin as an operator wrote it for the first release. Never change this file to make a test pass.
apiVersion: davit.dev/v1alpha1
kind: Plugin
metadata:
  name: frozen
  labels: {team: shop}
spec:
  module: bundled:contract-1-0
  sha256: 79be3b82011ad15d2031d2fe9cb5e2481a716bd9d5a927526b445cd573433aae
  pullSecrets: [{name: login}]
  settings: {greeting: ahoy}
  grantRequested: false
  grants:
    resources:
      - {apiGroups: [""], kinds: [ConfigMap], verbs: [get, list, create, patch, delete], namespaces: [shop]}
      - {apiGroups: [""], kinds: [Node], verbs: [get]}
      - {apiGroups: [""], kinds: [Pod], verbs: [list], plurals: [pods]}
      - {apiGroups: [apps], kinds: [Deployment], verbs: [patch], subresource: status, names: [front]}
    admission:
      - {apiGroups: [""], resources: [configmaps], operations: [CREATE, UPDATE], mutate: true}
    events: true
    node:
      usage: true
      controls: [cpuQuota, cpuWeight, memoryLimit]
      podSelector: {matchLabels: {tier: batch}}
      statusKeys: [example.com/cpu]
    http:
      - host: vendor.example
        methods: [GET, POST]
        plainHttp: false
        headers:
          Authorization: {secret: {namespace: shop, name: token, key: value}, prefix: "Bearer "}
  mode: Enforce
  namespaceSelector:
    matchExpressions: [{key: kubernetes.io/metadata.name, operator: In, values: [shop]}]
  includeKubeSystem: false
  limits: {memory: 48Mi, timeout: 8s}

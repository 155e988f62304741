apiVersion: davit.dev/v1alpha1
kind: PluginTest
cases:
  - name: bad settings are refused
    given: {settings: {mode: wrong}}
    configure: {}
    expect: {error: wrong is not a mode}

  - name: every role's hooks can be adjusted
    given: {settings: {mode: adjusted}}
    configure: {}
    expect:
      configured:
        admission:
          judge:
            rules: [{apiGroups: [""], resources: [configmaps], operations: [CREATE]}]
            matchConditions: [{name: always, expression: "true"}]
            objectSelector: {matchLabels: {judged: "true"}}
            namespaceSelector: {matchExpressions: [{key: exempt, operator: DoesNotExist}]}
            failurePolicy: Ignore
          edit: {enabled: false}
        reconcile:
          probes: {owns: []}
          groups: {enabled: true, for: [{apiVersion: v1, kind: Pod, key: {label: group}}]}
        node:
          limits: {intervalSeconds: 5}
        notice: adjusted

  - name: a key can be a label's value, which names no object
    given:
      settings: {mode: adjusted}
      objects: [{apiVersion: v1, kind: Pod, metadata: {name: web-1, namespace: shop, labels: {group: web}}}]
    reconcile: {hook: groups}
    expect: {logs: [group shop/web has no object]}

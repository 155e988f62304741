apiVersion: davit.dev/v1alpha1
kind: PluginTest
fixtures:
  source: &source {apiVersion: v1, kind: Secret, metadata: {name: registry, namespace: vault}}
given:
  objects:
    - {apiVersion: v1, kind: Namespace, metadata: {name: vault, labels: {team: shop}}}
    - {apiVersion: v1, kind: Namespace, metadata: {name: cart, labels: {team: shop}}}
    - {apiVersion: v1, kind: Namespace, metadata: {name: web, labels: {team: shop}}}
    - {apiVersion: v1, kind: Namespace, metadata: {name: kube-system, labels: {team: shop}}}
    - {apiVersion: v1, kind: Namespace, metadata: {name: other}}
    - <<: *source
      metadata: {name: registry, namespace: vault, annotations: {secret-mirror.examples.davit.dev/namespaces: team=shop}}
      data: {token: b25l}
cases:
  - name: copies to the selected namespaces that it may write, and follows a rotation
    reconcile: {}
    expect:
      objects:
        - {kind: Secret, metadata: {name: registry, namespace: cart}, data: {token: b25l}}
        - {kind: Secret, metadata: {name: registry, namespace: web}, data: {token: b25l}}
      absent: [{kind: Secret, namespace: other}, {kind: Secret, namespace: kube-system}]
    then:
      - merge: [{<<: *source, data: {token: dHdv}}]
        expect: {objects: [{kind: Secret, metadata: {name: registry, namespace: web}, data: {token: dHdv}}]}
  - name: goes on when one namespace refuses, and says so
    given: {refuse: [{kind: Secret, namespace: cart, message: quota exceeded}]}
    reconcile: {rounds: 2}
    expect:
      objects: [{kind: Secret, metadata: {name: registry, namespace: web}}]
      events: [{reason: NotMirrored, message: {$contains: cart/registry}}]
  - name: keeps the copies through a bad selector, and removes them with the annotation
    reconcile: {}
    expect: {objects: [{kind: Secret, metadata: {name: registry, namespace: web}}]}
    then:
      - merge:
          - <<: *source
            metadata: {name: registry, namespace: vault, annotations: {secret-mirror.examples.davit.dev/namespaces: "team: shop"}}
        expect:
          objects: [{kind: Secret, metadata: {name: registry, namespace: web}}]
          events: [{reason: BadSelector}]
      - put: [*source]
        expect: {absent: [{kind: Secret, namespace: web}, {kind: Secret, namespace: cart}]}

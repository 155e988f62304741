# Copied to every namespace that has the label team=shop.
apiVersion: v1
kind: Secret
metadata:
  name: registry
  namespace: default
  annotations:
    secret-mirror.examples.davit.dev/namespaces: team=shop
stringData: {token: example}

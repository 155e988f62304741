# Deleted an hour after it is made. A time such as 2030-01-31T12:00:00Z works too.
apiVersion: v1
kind: ConfigMap
metadata:
  name: scratch
  namespace: default
  annotations:
    ttl-janitor.examples.davit.dev/expires: 1h

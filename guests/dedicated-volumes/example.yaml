apiVersion: davit.dev/v1alpha1
kind: Plugin
metadata:
  name: dedicated-volumes
spec:
  module: bundled:dedicated-volumes
  grantRequested: true

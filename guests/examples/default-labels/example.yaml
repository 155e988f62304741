# With the settings {labels: {team: shop, tier: web}}, this gains tier and keeps its own team.
apiVersion: v1
kind: ConfigMap
metadata:
  name: prices
  namespace: default
  labels: {team: billing}

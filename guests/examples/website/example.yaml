apiVersion: examples.davit.dev/v1
kind: Website
metadata: {name: front, namespace: default}
spec: {image: nginx, replicas: 2}

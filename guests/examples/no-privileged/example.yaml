# The plugin refuses this pod.
apiVersion: v1
kind: Pod
metadata: {name: debug, namespace: default}
spec:
  containers:
    - {name: shell, image: busybox, securityContext: {privileged: true}}

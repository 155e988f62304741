# demo-task-0 gets train-pvc-0 and demo-task-1 gets train-pvc-1. Both claims are freed when the Job completes.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: demo
spec:
  schedulerName: volcano
  minAvailable: 2
  tasks:
    - name: task
      replicas: 2
      template:
        metadata:
          annotations:
            volumes.davit.dev/claims: |
              - mountPath: /data
                generateName: train-pvc-
                volumeClaim:
                  accessModes: [ReadWriteOnce]
                  resources: {requests: {storage: 8Gi}}
                reclaim: OnSuccess
        spec:
          restartPolicy: Never
          containers:
            - name: train
              image: busybox
              command: [sh, -c, "date >> /data/checkpoints"]

# shellcheck shell=bash
title "dedicated-volumes: one claim for each replica of a Volcano Job"
start_bundled dedicated-volumes
apply <guests/dedicated-volumes/example-job.yaml
apply <<<'{apiVersion: v1, kind: Node, metadata: {name: worker}}'

# replica INDEX   the pod that Volcano's job controller would make
replica() {
  k get jobs.batch.volcano.sh demo --output "jsonpath=
apiVersion: v1
kind: Pod
metadata:
  name: demo-task-$1
  annotations: {.spec.tasks[0].template.metadata.annotations}
  ownerReferences:
    - apiVersion: {.apiVersion}
      kind: Job
      name: demo
      uid: {.metadata.uid}
      controller: true
spec: {.spec.tasks[0].template.spec}"
}
hook_is_in_force() { [[ $(replica 0 | k create --dry-run=server --filename - --output yaml) == *schedulingGates* ]]; }

# schedule POD   the API server refuses this until the pod's gate is lifted
schedule() {
  k create --filename - <<<"{apiVersion: v1, kind: Binding, metadata: {name: $1}, target: {name: worker}}"
}

await hook_is_in_force
say "The Job 'demo' asks for train-pvc-N, to be freed on success. While it is queued it has no claims:"
show pvc

say "Its two pods appear, and each gets its own claim:"
for index in 0 1; do
  replica "$index" | apply
  await schedule "demo-task-$index"
done
show pods --output 'custom-columns=POD:.metadata.name,CLAIM:.spec.volumes[*].persistentVolumeClaim.claimName'
show pvc --output 'custom-columns=CLAIM:.metadata.name,SIZE:.spec.resources.requests.storage'

say "The Job completes. The claims are freed, and the pods stay for their logs:"
for index in 0 1; do
  k patch pod "demo-task-$index" --subresource status --patch '{"status": {"phase": "Succeeded"}}' >/dev/null
done
k patch jobs.batch.volcano.sh demo --subresource status --type merge --patch '{"status": {"state": {"phase": "Completed"}}}' >/dev/null
await count 0 pvc
show pods,pvc --output 'custom-columns=KIND:.kind,NAME:.metadata.name,PHASE:.status.phase'

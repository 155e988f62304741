# shellcheck shell=bash
title "kosmos-eviction-guard: a leaf cluster's pods outlive a broken link"

# report_ready NODE STATUS   stands in for the node's kubelet
report_ready() {
  local now
  now=$(date -u +%FT%TZ)
  kubectl patch node "$1" --subresource status --patch "{\"status\": {\"conditions\": [{\"type\": \"Ready\",
    \"status\": \"$2\", \"lastHeartbeatTime\": \"$now\", \"lastTransitionTime\": \"$now\"}]}}" >/dev/null
}

# Kubernetes evicts nothing while most nodes are dark, so some stay up.
while_others_stay_up() {
  report_ready healthy-1 True && report_ready healthy-2 True && "$@"
}

has_field() { [[ -n $(k get pod "$1" --output "jsonpath={$2}") ]]; }
is_untainted() { report_ready leaf True && [[ $(kubectl get node leaf --output 'jsonpath={.spec.taints}') != *NoExecute* ]]; }
show_pods() { show pods --output 'custom-columns=POD:.metadata.name,NODE:.spec.nodeName,UID:.metadata.uid,EVICTED:.metadata.deletionTimestamp'; }

# A zone of their own, so that the dark nodes of other scenes do not count.
for node in leaf ordinary healthy-1 healthy-2; do
  apply <<<"{apiVersion: v1, kind: Node, metadata: {name: $node, labels: {topology.kubernetes.io/zone: guard}}}"
done
kubectl label node leaf kosmos.io/node=true >/dev/null
start_bundled kosmos-eviction-guard

for node in leaf ordinary; do
  while_others_stay_up report_ready "$node" True
  apply <<YAML
apiVersion: v1
kind: Pod
metadata: {name: web-on-$node}
spec:
  nodeName: $node
  containers: [{name: web, image: nginx}]
  tolerations: [{operator: Exists, effect: NoExecute, tolerationSeconds: 3}]
YAML
done
say "One pod runs on the kosmos node 'leaf', and one on an ordinary node:"
show_pods

say "Both nodes stop reporting, and Kubernetes evicts their pods. The guard holds one:"
await while_others_stay_up has_field web-on-ordinary .metadata.deletionTimestamp
await while_others_stay_up count 1 events --field-selector reason=EvictionHeld
show_pods

say "The link returns, and it is still the same pod:"
await while_others_stay_up is_untainted
show pod web-on-leaf --output 'custom-columns=POD:.metadata.name,UID:.metadata.uid,EVICTED:.metadata.deletionTimestamp'

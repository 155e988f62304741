# shellcheck shell=bash
# The agent measures this machine, which needs no root. With no kubelet there are no cgroups to limit.

title "reclaimed-resources: a node's idle capacity is put up for sale"

if [[ ! -d /sys/fs/cgroup ]]; then
  say "This scene needs Linux."
  return
fi

columns='NAME:.metadata.name,CPU:.status.allocatable.cpu,MEMORY:.status.allocatable.memory'
columns+=',IDLE-MILLICORES:.status.allocatable.kubernetes\.io/batch-cpu,IDLE-BYTES:.status.allocatable.kubernetes\.io/batch-memory'
size="{cpu: \"$(nproc --all)\", memory: $(awk '/MemTotal/ {print $2}' /proc/meminfo)Ki}"
offered() { k get node this-machine --output 'jsonpath={.status.allocatable.kubernetes\.io/batch-memory}'; }
is_offered() { [[ $(offered) == [1-9]* ]]; }
is_sold_out() { [[ $(offered) == 0 ]]; }

k create --filename - >/dev/null <<YAML
apiVersion: v1
kind: Node
metadata: {name: this-machine}
status: {capacity: $size, allocatable: $size}
YAML
say "A Node that stands for this machine has nothing to offer beyond its native resources:"
show node this-machine --output "custom-columns=$columns"

# shellcheck disable=SC2154 # demo/run sets these
cat >"$work/agent.yaml" <<YAML
apiVersion: davit.dev/v1alpha1
kind: Plugin
metadata: {name: reclaimed-resources}
spec:
  module: bundled:reclaimed-resources
  grantRequested: true
  settings: {cpuResource: kubernetes.io/batch-cpu, cpuUnit: millicores, memoryResource: kubernetes.io/batch-memory}
YAML
# shellcheck disable=SC2154 # demo/run sets these
"$DAVIT" agent --kubeconfig "$KUBECONFIG" --node-name this-machine --plugin "$work/agent.yaml" \
  --bundled-dir "$guests" --cache-dir "$work/compiled" --state-dir "$work/agent" --admin "127.0.0.1:$admin_port" \
  >"$work/davit.log" 2>&1 &
# shellcheck disable=SC2034 # demo/run stops it
host=$!
await is_offered
say "The agent measures what is in use, and advertises the rest:"
show node this-machine --output "custom-columns=$columns"

k annotate node this-machine reserve.node.gocrane.io/memory=100% >/dev/null
await is_sold_out
say "An annotation on the Node keeps all of its memory back:"
show node this-machine --output "custom-columns=$columns"

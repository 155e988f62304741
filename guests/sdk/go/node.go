package davit

// Node is one call of a node hook.
type Node struct {
	recurring
	Name string
}

func newNode() (*Node, error) {
	name, err := host().nodeName()
	return &Node{Name: name}, err
}

// Usage is what a node, pod or container uses. A figure that is not known is nil.
type Usage struct {
	CPUMillicores         *int64 `json:"cpuMillicores"`
	MemoryWorkingSetBytes *int64 `json:"memoryWorkingSetBytes"`
}

// Limits are the cgroup controls of a pod, or of one of its containers. A nil control is left as it is.
type Limits struct {
	// Pod is the pod's UID.
	Pod                string `json:"pod"`
	Container          string `json:"container,omitempty"`
	CPUQuotaMillicores *int64 `json:"cpuQuotaMillicores,omitempty"`
	// CPUWeightMillicores gives the weight of a CPU request of this size.
	CPUWeightMillicores *int64 `json:"cpuWeightMillicores,omitempty"`
	MemoryLimitBytes    *int64 `json:"memoryLimitBytes,omitempty"`
}

// Usage gives the usage of the whole node.
func (*Node) Usage() (Usage, error) { return usage(map[string]string{}) }

// PodUsage gives the usage of the pod with this UID.
func (*Node) PodUsage(pod string) (Usage, error) { return usage(map[string]string{"pod": pod}) }

// ContainerUsage gives the usage of a container of the pod with this UID.
func (*Node) ContainerUsage(pod, container string) (Usage, error) {
	return usage(map[string]string{"pod": pod, "container": container})
}

func usage(subject map[string]string) (usage Usage, err error) {
	data, err := host().usage(encode(subject))
	_, err = decodeOptional(data, err, &usage)
	return usage, err
}

// SetResources writes extended resources to the Node's capacity and allocatable.
func (*Node) SetResources(resources map[string]string) {
	if len(resources) > 0 {
		host().setStatus(encode(map[string]any{"resources": resources}))
	}
}

// SetLimits sets cgroup controls.
func (*Node) SetLimits(limits Limits) { host().setLimits(encode(limits)) }

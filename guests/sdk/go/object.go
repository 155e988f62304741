package davit

import "time"

// Object is what every object has. Embed it in a struct with the fields that the plugin needs.
type Object struct {
	APIVersion string   `json:"apiVersion,omitempty"`
	Kind       string   `json:"kind,omitempty"`
	Metadata   Metadata `json:"metadata"`
}

// Metadata is an object's metadata. At admission a new object has no UID, and often no name.
type Metadata struct {
	Name              string            `json:"name,omitempty"`
	GenerateName      string            `json:"generateName,omitempty"`
	Namespace         string            `json:"namespace,omitempty"`
	UID               string            `json:"uid,omitempty"`
	ResourceVersion   string            `json:"resourceVersion,omitempty"`
	Generation        int64             `json:"generation,omitempty"`
	CreationTimestamp time.Time         `json:"creationTimestamp,omitzero"`
	DeletionTimestamp time.Time         `json:"deletionTimestamp,omitzero"`
	Labels            map[string]string `json:"labels,omitempty"`
	Annotations       map[string]string `json:"annotations,omitempty"`
	OwnerReferences   []OwnerReference  `json:"ownerReferences,omitempty"`
	Finalizers        []string          `json:"finalizers,omitempty"`
}

// OwnerReference names an object's owner.
type OwnerReference struct {
	APIVersion         string `json:"apiVersion"`
	Kind               string `json:"kind"`
	Name               string `json:"name"`
	UID                string `json:"uid"`
	Controller         bool   `json:"controller,omitempty"`
	BlockOwnerDeletion bool   `json:"blockOwnerDeletion,omitempty"`
}

// New gives the head of an object of this kind.
func (kind Kind) New(namespace, name string) Object {
	return Object{APIVersion: kind.APIVersion, Kind: kind.Kind, Metadata: Metadata{Namespace: namespace, Name: name}}
}

// Ref refers to this very object, by its UID too.
func (object Object) Ref() Ref {
	return Ref{object.APIVersion, object.Kind, object.Metadata.Namespace, object.Metadata.Name, object.Metadata.UID}
}

// RefOf refers to any value that encodes as an object, such as a struct from k8s.io/api that was read from the host.
func RefOf(object any) (Ref, error) {
	var head Object
	err := decode(encode(object), &head)
	return head.Ref(), err
}

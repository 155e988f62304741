package davit

import "iter"

// Kind names a kind of object.
type Kind struct {
	APIVersion string `json:"apiVersion,omitempty"`
	Kind       string `json:"kind,omitempty"`
}

// Named refers to one object of this kind. The namespace of a cluster-scoped object is empty.
func (kind Kind) Named(namespace, name string) Ref {
	return Ref{APIVersion: kind.APIVersion, Kind: kind.Kind, Namespace: namespace, Name: name}
}

// Ref names an object.
type Ref struct {
	APIVersion string `json:"apiVersion,omitempty"`
	Kind       string `json:"kind,omitempty"`
	Namespace  string `json:"namespace,omitempty"`
	Name       string `json:"name,omitempty"`
	// UID, if set, makes a patch or a delete spare another object of the same name.
	UID string `json:"-"`
}

// Selector is a Kubernetes label selector.
type Selector struct {
	MatchLabels      map[string]string `json:"matchLabels,omitempty"`
	MatchExpressions []Requirement     `json:"matchExpressions,omitempty"`
}

// Requirement is one expression of a Selector.
type Requirement struct {
	Key string `json:"key"`
	// Operator is In, NotIn, Exists or DoesNotExist.
	Operator string   `json:"operator"`
	Values   []string `json:"values,omitempty"`
}

// Where maps field paths to values, any one of which must match. No values ask only that the field is present.
type Where map[string][]string

// MarshalJSON writes a nil list as an empty one.
func (where Where) MarshalJSON() ([]byte, error) {
	lists := make(map[string][]string, len(where))
	for path, values := range where {
		lists[path] = append([]string{}, values...)
	}
	return encode(lists), nil
}

// ListOptions narrow a list. The zero value lists everything that the plugin may see.
type ListOptions struct {
	Namespace string `json:"namespace,omitempty"`
	// Selector is a Selector or a metav1.LabelSelector.
	Selector any `json:"selector,omitempty"`
	// Owner is an owner's UID.
	Owner string `json:"owner,omitempty"`
	Where Where  `json:"where,omitempty"`
	// Fields are the only paths to copy, and the only ones whose change wakes the caller.
	Fields []string `json:"fields,omitempty"`
	// Limit is the size of a page.
	Limit    int    `json:"limit,omitempty"`
	Continue string `json:"continue,omitempty"`
	// Live asks the API server rather than the cache.
	Live bool `json:"live,omitempty"`
}

// Page is part of a list. Continue is empty on the last page.
type Page[T any] struct {
	Items    []T    `json:"items"`
	Continue string `json:"continue"`
}

// ServedKind is a kind that the cluster serves.
type ServedKind struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Plural     string `json:"plural"`
	Namespaced bool   `json:"namespaced"`
}

// Access is a verb on an object, or on every object of a kind if the name is empty.
type Access struct {
	Verb string `json:"verb"`
	Ref
	Subresource string `json:"subresource,omitempty"`
}

type readOptions struct {
	Fields []string `json:"fields,omitempty"`
	Live   bool     `json:"live,omitempty"`
}

// Get reads an object from the host's cache, or only the given fields of it. A missing object is not an error.
func Get(ref Ref, into any, fields ...string) (found bool, err error) {
	return get(ref, into, readOptions{Fields: fields})
}

// GetLive is like Get, but asks the API server.
func GetLive(ref Ref, into any, fields ...string) (found bool, err error) {
	return get(ref, into, readOptions{Fields: fields, Live: true})
}

func get(ref Ref, into any, options readOptions) (bool, error) {
	data, err := host().get(encode(struct {
		Ref
		readOptions
	}{ref, options}))
	return decodeOptional(data, err, into)
}

// ListPage reads one page of objects, ordered by namespace and name.
func ListPage[T any](kind Kind, options ListOptions) (page Page[T], err error) {
	data, err := host().list(encode(struct {
		Kind
		ListOptions
	}{kind, options}))
	_, err = decodeOptional(data, err, &page)
	return page, err
}

// List yields the objects of every page, holding one page at a time. It ends after an error.
func List[T any](kind Kind, options ListOptions) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for options := options; ; {
			page, err := ListPage[T](kind, options)
			if err != nil {
				var none T
				yield(none, err)
				return
			}
			for _, item := range page.Items {
				if !yield(item, nil) {
					return
				}
			}
			if options.Continue = page.Continue; page.Continue == "" {
				return
			}
		}
	}
}

// Kinds gives the kinds that the cluster serves and the plugin may read.
func Kinds() (kinds []ServedKind, err error) {
	data, err := host().kinds()
	_, err = decodeOptional(data, err, &kinds)
	return kinds, err
}

// Allowed tells whether the grants and the host's own protections permit an access.
func Allowed(access Access) (bool, error) { return host().allowed(encode(access)) }

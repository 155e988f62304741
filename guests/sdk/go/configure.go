package davit

// Adjustments change the manifest's hooks, by name. Each field that is not nil or empty text replaces the manifest's.
type Adjustments struct {
	Admission map[string]AdmissionAdjustment `json:"admission,omitempty"`
	Reconcile map[string]ReconcileAdjustment `json:"reconcile,omitempty"`
	Node      map[string]NodeAdjustment      `json:"node,omitempty"`
	// Notice is shown in the Plugin's status and in the log.
	Notice string `json:"notice,omitempty"`
}

// AdmissionAdjustment changes an admission hook.
type AdmissionAdjustment struct {
	Enabled           *bool            `json:"enabled,omitzero"`
	Rules             []Rule           `json:"rules,omitzero"`
	MatchConditions   []MatchCondition `json:"matchConditions,omitzero"`
	ObjectSelector    *Selector        `json:"objectSelector,omitzero"`
	NamespaceSelector *Selector        `json:"namespaceSelector,omitzero"`
	// FailurePolicy is Fail or Ignore.
	FailurePolicy string `json:"failurePolicy,omitzero"`
}

// Rule is a rule of a webhook configuration.
type Rule struct {
	APIGroups   []string `json:"apiGroups"`
	APIVersions []string `json:"apiVersions,omitempty"`
	Resources   []string `json:"resources"`
	Operations  []string `json:"operations"`
	Scope       string   `json:"scope,omitempty"`
}

// MatchCondition is a CEL expression that the API server evaluates.
type MatchCondition struct {
	Name       string `json:"name"`
	Expression string `json:"expression"`
}

// ReconcileAdjustment changes a reconciler.
type ReconcileAdjustment struct {
	Enabled *bool    `json:"enabled,omitzero"`
	For     []Source `json:"for,omitzero"`
	Owns    []Kind   `json:"owns,omitzero"`
}

// Source is a kind whose objects give a reconciler its keys.
type Source struct {
	Kind
	Selector *Selector `json:"selector,omitzero"`
	Where    Where     `json:"where,omitempty"`
	Key      KeyFrom   `json:"key,omitzero"`
}

// KeyFrom names the one label, annotation or field whose value is the key. The zero value makes each object a key.
type KeyFrom struct {
	Label      string `json:"label,omitempty"`
	Annotation string `json:"annotation,omitempty"`
	Field      string `json:"field,omitempty"`
}

// NodeAdjustment changes a node hook.
type NodeAdjustment struct {
	Enabled         *bool `json:"enabled,omitzero"`
	IntervalSeconds int   `json:"intervalSeconds,omitzero"`
}

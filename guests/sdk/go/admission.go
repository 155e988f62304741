package davit

import (
	"encoding/json"
	"errors"
)

// Request is an AdmissionRequest without its objects.
type Request struct {
	UID         string               `json:"uid"`
	Kind        GroupVersionKind     `json:"kind"`
	Resource    GroupVersionResource `json:"resource"`
	SubResource string               `json:"subResource"`
	Name        string               `json:"name"`
	Namespace   string               `json:"namespace"`
	// Operation is CREATE, UPDATE, DELETE or CONNECT.
	Operation string          `json:"operation"`
	UserInfo  UserInfo        `json:"userInfo"`
	DryRun    bool            `json:"dryRun"`
	Options   json.RawMessage `json:"options"`
}

// GroupVersionKind is the kind of an admitted object.
type GroupVersionKind struct {
	Group   string `json:"group"`
	Version string `json:"version"`
	Kind    string `json:"kind"`
}

// GroupVersionResource is the resource that a request is for.
type GroupVersionResource struct {
	Group    string `json:"group"`
	Version  string `json:"version"`
	Resource string `json:"resource"`
}

// UserInfo says who sent a request.
type UserInfo struct {
	Username string              `json:"username"`
	UID      string              `json:"uid"`
	Groups   []string            `json:"groups"`
	Extra    map[string][]string `json:"extra"`
}

// Operation is one step of a JSON Patch (RFC 6902).
type Operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	From  string `json:"from,omitempty"`
	Value any    `json:"value"`
}

// Admission is one call of an admission hook.
type Admission struct {
	subject
	Request Request
	// mutated is the object as Mutate last left it.
	mutated any
}

func newAdmission() (*Admission, error) {
	call := &Admission{}
	return call, decode(host().request(), &call.Request)
}

// OldObject decodes the object as it was before the request. On DELETE only this one exists.
func (*Admission) OldObject(into any, fields ...string) (found bool, err error) {
	data, err := host().oldObject(encode(readOptions{Fields: fields}))
	return decodeOptional(data, err, into)
}

// Allow takes back an earlier denial.
func (*Admission) Allow() { host().allow() }

// Deny refuses the request with status 403.
func (*Admission) Deny(message string) { host().deny(0, message) }

// DenyWithCode refuses the request with another HTTP status.
func (*Admission) DenyWithCode(code uint16, message string) { host().deny(code, message) }

// Warn shows a warning to the client.
func (*Admission) Warn(message string) { host().warn(message) }

// Patch appends operations to the answer of a mutating hook. Mutate does not see them.
func (*Admission) Patch(operations ...Operation) {
	if len(operations) > 0 {
		host().patchAdmitted(encode(operations))
	}
}

// Mutate decodes the object into a T, lets edit change it, and patches in only those changes.
// Fields that T lacks survive, and zero values that T would add do not appear.
// It does nothing if there is no object, as on DELETE.
func Mutate[T any](call *Admission, edit func(*T) error) error {
	if call.mutated == nil {
		if found, err := call.Object(&call.mutated); !found {
			return err
		}
	}
	var view T
	var before, after any
	if err := errors.Join(decode(encode(call.mutated), &view), decode(encode(&view), &before)); err != nil {
		return err
	}
	if err := edit(&view); err != nil {
		return err
	}
	if err := decode(encode(&view), &after); err != nil {
		return err
	}
	mutated := merge(call.mutated, before, after)
	call.Patch(diff("", call.mutated, mutated)...)
	call.mutated = mutated
	return nil
}

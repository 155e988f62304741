package davit

import (
	"strings"
	"testing"
)

// admitted serves one object and collects the patches.
type admitted struct {
	imports
	stored  string
	patches []string
}

func (a *admitted) object([]byte) ([]byte, error) { return []byte(a.stored), nil }

func (a *admitted) patchAdmitted(operations []byte) {
	a.patches = append(a.patches, string(operations))
}

// container marshals like the k8s.io/api struct, which always writes its resources.
type container struct {
	Name      string `json:"name"`
	Image     string `json:"image,omitempty"`
	Resources struct {
		Limits map[string]string `json:"limits,omitempty"`
	} `json:"resources"`
}

type pod struct {
	Labels     map[string]string `json:"labels"`
	Containers []container       `json:"containers"`
}

func TestMutatePatchesOnlyWhatChanged(t *testing.T) {
	const stored = `{"future":1,"containers":[{"name":"a","image":"x","big":9007199254740993},{"name":"b","other":true}]}`
	for name, test := range map[string]struct {
		edits []func(*pod)
		want  string
	}{
		"nothing": {[]func(*pod){func(*pod) {}}, ""},
		"a field under a parent that only the struct has": {
			[]func(*pod){func(p *pod) { p.Containers[1].Resources.Limits = map[string]string{"cpu": "1"} }},
			`[{"op":"add","path":"/containers/1/resources","value":{"limits":{"cpu":"1"}}}]`,
		},
		"a cleared field": {
			[]func(*pod){func(p *pod) { p.Containers[0].Image = "" }},
			`[{"op":"remove","path":"/containers/0/image","value":null}]`,
		},
		"unknown fields follow an edited item that moves": {
			[]func(*pod){func(p *pod) {
				p.Containers[0].Image = "y"
				p.Containers = append([]container{{Name: "first"}}, p.Containers...)
			}},
			`[{"op":"replace","path":"/containers","value":[{"name":"first","resources":{}},` +
				`{"big":9007199254740993,"image":"y","name":"a"},{"name":"b","other":true}]}]`,
		},
		"a new item inherits nothing from the one that it replaces": {
			[]func(*pod){func(p *pod) { p.Containers = []container{{Name: "c"}} }},
			`[{"op":"replace","path":"/containers","value":[{"name":"c","resources":{}}]}]`,
		},
		"a second edit sees the first": {
			[]func(*pod){
				func(p *pod) { p.Labels = map[string]string{"a": "1"} },
				func(p *pod) { p.Labels["x/y~"] = "2" },
			},
			`[{"op":"add","path":"/labels","value":{"a":"1"}}][{"op":"add","path":"/labels/x~1y~0","value":"2"}]`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			fake, call := &admitted{stored: stored}, &Admission{}
			linked = fake
			for _, edit := range test.edits {
				if err := Mutate(call, func(p *pod) error { edit(p); return nil }); err != nil {
					t.Fatal(err)
				}
			}
			if got := strings.Join(fake.patches, ""); got != test.want {
				t.Errorf("got  %s\nwant %s", got, test.want)
			}
		})
	}
}

func TestAValueThatCannotBeEncodedFailsTheCall(t *testing.T) {
	linked = &admitted{}
	t.Cleanup(func() { encodeFailure = nil })
	err := guard(func() error {
		new(Admission).Patch(Operation{Op: "add", Path: "/x", Value: make(chan int)})
		return nil
	})
	if err == nil || !strings.Contains(err.Error(), "chan int") {
		t.Errorf("got %v", err)
	}
}

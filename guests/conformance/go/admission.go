package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"davit.dev/sdk/davit"
)

var calls int

func judge(call *davit.Admission) error {
	switch call.Request.Name {
	case "describe":
		describe(call)
	case "deny":
		call.Deny("not today")
	case "throttle":
		call.DenyWithCode(429, "later")
	case "relent":
		call.Deny("no")
		call.Allow()
	case "fail":
		return errors.New("cannot decide")
	case "crash":
		panic("broken on purpose")
	case "count":
		calls++
		call.Warn(fmt.Sprint("call ", calls))
	case "large":
		characters := 0
		for range 50 {
			var object struct{ Pages [][][]string }
			must(call.Object(&object))
			characters += len(strings.Join(slices.Concat(slices.Concat(object.Pages...)...), ""))
		}
		call.Warn(fmt.Sprint(characters, " characters"))
	}
	return nil
}

func describe(call *davit.Admission) {
	request := call.Request
	call.Warn(davit.PluginName() + " " + mode())
	call.Warn(strings.Join([]string{
		request.UID, request.Operation, request.Kind.Kind, request.Resource.Resource, request.Namespace,
		request.UserInfo.Username, strings.Join(request.UserInfo.Groups, "+"),
		map[bool]string{true: "dry", false: "real"}[request.DryRun],
	}, " "))
	call.Warn("new " + data(call.Object))
	call.Warn("old " + data(call.OldObject))
}

func data(read func(any, ...string) (bool, error)) string {
	var object configMap
	if !must(read(&object, "data.colour")) {
		return "none"
	}
	var entries []string
	for key, value := range object.Data {
		entries = append(entries, key+"="+value)
	}
	return strings.Join(entries, ",")
}

type container struct {
	Name  string `json:"name"`
	Image string `json:"image"`
}

type pod struct {
	davit.Object
	Spec struct {
		Containers []container `json:"containers"`
	} `json:"spec"`
}

func edit(call *davit.Admission) error {
	if call.Request.Name == "patch" {
		call.Patch(davit.Operation{Op: "remove", Path: "/spec/hostPID"})
		call.Patch(davit.Operation{Op: "add", Path: "/spec/priority", Value: 0})
		return nil
	}
	return errors.Join(
		davit.Mutate(call, func(pod *pod) error {
			pod.Metadata.Labels = map[string]string{"conformance.example/a~b": "first"}
			delete(pod.Metadata.Annotations, "drop")
			pod.Spec.Containers[0].Image = "new"
			return nil
		}),
		davit.Mutate(call, func(pod *pod) error {
			pod.Metadata.Labels["conformance.example/a~b"] = "seen"
			pod.Spec.Containers = append(pod.Spec.Containers, container{Name: "sidecar", Image: "helper"})
			return nil
		}),
	)
}

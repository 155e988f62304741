package davit

import (
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// merge returns original with the changes that lead from before to after.
// Those two are a Go type's view of original, which may lack some fields and add others.
func merge(original, before, after any) any {
	if reflect.DeepEqual(before, after) {
		return original
	}
	switch after := after.(type) {
	case map[string]any:
		if before, ok := before.(map[string]any); ok {
			original, _ := original.(map[string]any)
			return mergeMaps(original, before, after)
		}
	case []any:
		before, _ := before.([]any)
		if original, ok := original.([]any); ok && len(original) == len(before) {
			return mergeLists(original, before, after)
		}
	}
	return after
}

func mergeMaps(original, before, after map[string]any) map[string]any {
	merged := map[string]any{}
	maps.Copy(merged, original)
	for key, was := range before {
		if after[key] == nil && was != nil {
			delete(merged, key)
		}
	}
	for key, now := range after {
		if now != nil && !reflect.DeepEqual(before[key], now) {
			merged[key] = merge(original[key], before[key], now)
		}
	}
	return merged
}

// mergeLists finds where each item came from, so that its unknown fields follow it when it moves.
func mergeLists(original, before, after []any) []any {
	taken := make([]bool, len(before))
	sources := slices.Repeat([]int{-1}, len(after))
	for _, same := range []func(was, now int) bool{
		func(was, now int) bool { return reflect.DeepEqual(before[was], after[now]) },
		func(was, now int) bool { return nameOf(after[now]) != "" && nameOf(before[was]) == nameOf(after[now]) },
		// An item was edited in place. One with another name is another item.
		func(was, now int) bool { return was == now && nameOf(before[was]) == "" && nameOf(after[now]) == "" },
	} {
		for now := range after {
			for was := 0; was < len(before) && sources[now] < 0; was++ {
				if !taken[was] && same(was, now) {
					taken[was], sources[now] = true, was
				}
			}
		}
	}
	merged := slices.Clone(after)
	for now, was := range sources {
		if was >= 0 {
			merged[now] = merge(original[was], before[was], after[now])
		}
	}
	return merged
}

func nameOf(item any) string {
	fields, _ := item.(map[string]any)
	name, _ := fields["name"].(string)
	return name
}

var pointerEscapes = strings.NewReplacer("~", "~0", "/", "~1")

// diff gives the JSON Patch that leads from before to after.
func diff(path string, before, after any) (operations []Operation) {
	if reflect.DeepEqual(before, after) {
		return nil
	}
	switch after := after.(type) {
	case map[string]any:
		if before, ok := before.(map[string]any); ok {
			return diffMaps(path, before, after)
		}
	case []any:
		if before, ok := before.([]any); ok && len(before) == len(after) {
			for index := range after {
				operations = append(operations, diff(path+"/"+strconv.Itoa(index), before[index], after[index])...)
			}
			return operations
		}
	}
	return []Operation{{Op: "replace", Path: path, Value: after}}
}

func diffMaps(path string, before, after map[string]any) (operations []Operation) {
	for _, key := range slices.Sorted(maps.Keys(before)) {
		if _, kept := after[key]; !kept {
			operations = append(operations, Operation{Op: "remove", Path: path + "/" + pointerEscapes.Replace(key)})
		}
	}
	for _, key := range slices.Sorted(maps.Keys(after)) {
		child := path + "/" + pointerEscapes.Replace(key)
		if was, existed := before[key]; existed {
			operations = append(operations, diff(child, was, after[key])...)
		} else {
			operations = append(operations, Operation{Op: "add", Path: child, Value: after[key]})
		}
	}
	return operations
}

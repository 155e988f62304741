package davit

import "time"

// PluginName gives the name under which the operator installed the plugin.
func PluginName() string { return host().pluginName() }

// Settings decodes the Plugin's settings, with the schema's defaults filled in.
func Settings(into any) error { return decode(host().settings(), into) }

// Now gives the call's time, which stands still.
func Now() time.Time { return time.UnixMilli(int64(host().now())).UTC() }

// Level is the importance of a log line.
type Level uint8

// The levels, least important first.
const (
	LevelDebug Level = iota
	LevelInfo
	LevelWarn
	LevelError
)

// Log writes a line to the host's log. So does anything written to standard output or error.
func Log(level Level, message string) { host().log(level, message) }

// AddCounter adds to a counter.
func AddCounter(name string, labels map[string]string, amount float64) {
	host().addCounter(name, encodeLabels(labels), amount)
}

// SetGauge sets this key's share of a gauge. The host reports the sum over all keys.
func SetGauge(name string, labels map[string]string, value float64) {
	host().setGauge(name, encodeLabels(labels), value)
}

func encodeLabels(labels map[string]string) []byte {
	if labels == nil {
		return []byte("{}")
	}
	return encode(labels)
}

// Failure is an effect of the last call that could not be carried out.
type Failure struct {
	Effect string `json:"effect"`
	Target Ref    `json:"target"`
	// Code is the HTTP status, or 0.
	Code    int    `json:"code"`
	Message string `json:"message"`
}

// subject is what every role can ask about the object of its call.
type subject struct{}

// Object decodes the object being admitted, the key's object or the Node, or only the given fields of it.
func (subject) Object(into any, fields ...string) (found bool, err error) {
	data, err := host().object(encode(readOptions{Fields: fields}))
	return decodeOptional(data, err, into)
}

// recurring is what reconcilers and node hooks share.
type recurring struct{ subject }

// RequeueAfter asks to be called again. The earliest of several wins.
func (recurring) RequeueAfter(delay time.Duration) {
	milliseconds := max(delay, 0) / time.Millisecond
	// Rounding down would call the hook just before the moment that it waits for.
	if delay%time.Millisecond > 0 {
		milliseconds++
	}
	host().requeueAfter(uint64(milliseconds))
}

// Failures gives the effects of the last call that failed.
func (recurring) Failures() (failures []Failure, err error) {
	err = decode(host().failures(), &failures)
	return failures, err
}

// State gives what an earlier call kept, or nil. It is lost at a restart.
func (recurring) State() []byte { return host().state() }

// SetState keeps up to 64 KiB for later calls. No bytes clear it.
func (recurring) SetState(state []byte) { host().setState(state) }

package machine

// Disturbance is something that a command does to a running node.
type Disturbance struct {
	Node   string  `json:"node"`
	Action Measure `json:"action"`
	Reason string  `json:"reason"`
}

// Measure is the kind of a [Disturbance].
type Measure string

// The measures, from the mildest.
const (
	Restart Measure = "restart"
	Upgrade Measure = "upgrade"
	Reimage Measure = "reimage"
	Replace Measure = "replace"
	Retire  Measure = "remove"
)

package azure

import (
	"encoding/json"
	"fmt"
	"testing"
)

func TestSourcesOfARuleEditedInThePortal(t *testing.T) {
	for properties, want := range map[string]string{
		`"sourceAddressPrefixes": ["198.51.100.0/24", "203.0.113.7"]`: "[198.51.100.0/24 203.0.113.7/32]",
		`"sourceAddressPrefix": "203.0.113.7"`:                        "[203.0.113.7/32]",
		`"sourceAddressPrefix": "*"`:                                  "[0.0.0.0/0]",
		`"sourceAddressPrefix": "VirtualNetwork"`:                     "[]",
	} {
		var group resource
		err := json.Unmarshal([]byte(`{"properties": {"securityRules": [{"name": "ssh", "properties": {`+properties+`}},
			{"name": "other", "properties": {"sourceAddressPrefix": "10.0.0.0/8"}}]}}`), &group)
		if got := fmt.Sprint(group.sourcesOf("ssh")); err != nil || got != want {
			t.Errorf("%s: got %s, %v; want %s", properties, got, err, want)
		}
	}
}

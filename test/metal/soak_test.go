//go:build soak

package metal

import "testing"

// Templates 1 never change, and test/released holds them to that.
func TestSoakFromRobotToACarvedNodeWithTemplates1(t *testing.T) { fromRobotToACarvedNode(t, "1") }

package machine

import "net/netip"

// Dedicated is what a cloud must know of a cluster's dedicated servers. It is zero where there are none.
type Dedicated struct {
	// DataCenters are Robot's, by server number.
	DataCenters map[int64]string
	// Masters are the private addresses of the dedicated masters.
	Masters []netip.Addr
	// VSwitchID returns 0 until the vSwitch exists, which is before any step of the cloud's plan runs.
	VSwitchID func() int64
}

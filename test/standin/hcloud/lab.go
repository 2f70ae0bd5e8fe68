package hcloud

import "fmt"

// Revision grows whenever a call or the end of an action may have changed the project. It is much cheaper
// than [API.Project], so a lab that follows the project polls this.
func (a *API) Revision() int64 {
	defer a.lock()()
	return a.revision
}

// publicAddress returns the public IPv4 address of a new server or load balancer.
func (a *API) publicAddress(id int64) string {
	public := a.config.PublicRange
	if !public.IsValid() {
		return fmt.Sprintf("127.78.%d.%d", id/250%250, id%250+1)
	}
	if !a.lastIP.IsValid() {
		a.lastIP = public.Addr()
	}
	a.lastIP = a.lastIP.Next()
	if !public.Contains(a.lastIP) {
		panic("the stand-in has used up " + public.String())
	}
	return a.lastIP.String()
}

// Selects reports whether a label selector takes a resource with these labels.
func Selects(selector string, labels map[string]string) bool { return selects(selector, labels) }

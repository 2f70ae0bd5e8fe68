// Package inject is how tests watch and break the calls to a cloud's stand-in.
package inject

import "sync"

// Fault is what goes wrong with a call.
type Fault int

// The faults.
const (
	None      Fault = iota
	Refuse          // not done, and not worth repeating
	Error           // not done; the API reports trouble of its own
	LoseReply       // done; the connection breaks
	TimeOut         // done; a gateway says that it gave up
	FailLater       // accepted; where the call starts slow work, that fails
)

func (f Fault) String() string {
	return [...]string{"no fault", "refused", "server error", "lost reply", "timeout", "fails later"}[f]
}

// Hook decides a call's fate before the call takes effect. A call is named by its method, its path
// without ids, and the resource's name where it has one: "POST /servers acme-node-0". Hooks run side
// by side, and may block or call the stand-in.
type Hook func(call string) Fault

// Point is the part of a stand-in that counts calls and holds the hook. Its zero value is ready.
type Point struct {
	mu    sync.Mutex
	hook  Hook
	calls []string
}

// Intercept replaces the hook; nil removes it.
func (p *Point) Intercept(hook Hook) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.hook = hook
}

// TakeCalls returns the calls made since it was last asked.
func (p *Point) TakeCalls() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	calls := p.calls
	p.calls = nil
	return calls
}

// Arrive is for the stand-in to call as each request comes in.
func (p *Point) Arrive(call string) Fault {
	p.mu.Lock()
	p.calls = append(p.calls, call)
	hook := p.hook
	p.mu.Unlock()
	if hook == nil {
		return None
	}
	return hook(call)
}

// On returns a hook that gives every call of that name the fault.
func On(name string, fault Fault) Hook {
	return func(call string) Fault {
		if call == name {
			return fault
		}
		return None
	}
}

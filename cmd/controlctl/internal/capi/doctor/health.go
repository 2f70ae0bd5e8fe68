package doctor

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/capi/objects"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/kube"
	"github.com/storagectl/storagectl/internal/input"
)

const (
	shortestStartup = 30 * time.Minute
	advisedStartup  = time.Hour
	// loopLength is how many failures in a row make a loop: a machine and two of its replacements.
	loopLength = 3
)

func (e *examination) startupTimeouts() {
	for _, check := range e.HealthChecks {
		i := slices.IndexFunc(e.Groups, func(g *objects.Group) bool { return g.BareMetal() && check.Covers(g) })
		timeout, is := check.StartupTimeout, "is unset, which means 10 minutes"
		if i < 0 || timeout != nil && (*timeout == 0 || *timeout >= shortestStartup) {
			continue
		}
		if timeout != nil {
			is = fmt.Sprintf("is %.3g minutes", timeout.Minutes())
		}
		spec := kube.Patch{}.Set(advisedStartup.Seconds(), "checks", "nodeStartupTimeoutSeconds")
		if check.Version() == "v1beta1" {
			spec = kube.Patch{"nodeStartupTimeout": advisedStartup.String()}
		}
		advice, fix := e.setHealthCheck(check, e.Groups[i], spec)
		e.add("startup-timeout", Error, check.Object,
			fmt.Sprintf("Its node startup timeout %s, and it watches the bare-metal machines of %s. A host takes 20 to 40 minutes "+
				"to install and join, so it is marked unhealthy during the install, and is installed again.", is,
				e.Groups[i].Name)+advice,
			fix)
	}
}

func (e *examination) remediation(events []kube.Object) {
	marked := e.markedUnhealthy(events)
	for _, g := range e.Groups {
		evidence := loopEvidence(g, marked[g])
		if evidence == "" || g.Paused || g.MaxRetries != nil && g.Retries >= *g.MaxRetries && g.Retries > 0 {
			continue
		}
		covered := false
		var pause []string
		for _, check := range e.HealthChecks {
			if check.Covers(g) {
				covered = true
				if !objects.Paused(check.Object) {
					pause = append(pause, e.kubectl("annotate", check.Object, objects.PausedAnnotation+"=true"))
				}
			}
		}
		if !covered {
			pause = []string{e.kubectl("annotate", g.Object, objects.PausedAnnotation+"=true")}
		}
		if len(pause) > 0 {
			e.add("remediation-loop", Error, g.Object, "Its machines are replaced again and again: "+evidence+
				". Each round starts from the same template and erases the logs that say why the last one failed. Pause the "+
				"remediation, read /var/log/cloud-init-output.log on the node, "+
				"and remove the annotation once the cause is fixed.", and(pause...))
		}
	}
	for _, check := range e.HealthChecks {
		if objects.Paused(check.Object) {
			e.notef("%s is paused and replaces no failed machine. To resume: %s",
				check, e.kubectl("annotate", check.Object, objects.PausedAnnotation+"-"))
		}
	}
}

// loopEvidence returns what shows that the group is in a loop now, or "".
func loopEvidence(g *objects.Group, marked int) string {
	failed := func(retries int) string { return fmt.Sprintf("%d in a row have failed", retries+1) }
	if len(g.Machines) == 0 && g.Retries+1 >= loopLength {
		return failed(g.Retries)
	}
	neverJoined, settled := 0, len(g.Machines) >= g.Replicas
	for _, m := range g.Machines {
		if m.Healthy() {
			continue
		}
		settled = false
		if m.Joined() && m.Deleting() && m.Conditions.Find("OwnerRemediated").Type == "" {
			continue // a rollout takes it, however many tries it once took
		}
		var replaces struct {
			RetryCount int `json:"retryCount"`
		}
		// The status keeps the last remediation for good, so it counts only for the machine that came of it.
		if json.Unmarshal([]byte(m.Annotations["controlplane.cluster.x-k8s.io/remediation-for"]), &replaces) != nil &&
			m.Created.Sub(g.LastRemediation).Abs() < 2*time.Hour {
			replaces.RetryCount = g.Retries
		}
		if replaces.RetryCount+1 >= loopLength {
			return failed(replaces.RetryCount)
		}
		if !m.Joined() && m.Conditions.Find("HealthCheckSucceeded").Status == "False" && !hostless(m) {
			neverJoined++
		}
	}
	switch {
	case neverJoined > 1:
		return fmt.Sprintf("%d have failed their health check before they ever joined", neverJoined)
	case marked >= loopLength && !settled:
		return fmt.Sprintf("recent events show %d of them marked unhealthy", marked)
	}
	return ""
}

// markedUnhealthy counts, by group, the machines that a health check gave up on and that are gone or
// never joined. A deployment counts no retries, so events are all that is left of them.
func (e *examination) markedUnhealthy(events []kube.Object) map[*objects.Group]int {
	joined := map[string]bool{}
	for _, m := range e.Machines {
		joined[m.Namespace+"/"+m.Name] = m.Joined()
	}
	drains, marked := firstEvents(events, "SuccessfulDrainNode"), map[*objects.Group]int{}
	for machine, at := range firstEvents(events, "MachineMarkedUnhealthy") {
		// A health check also marks a machine that is being deleted anyway, once its Node has gone.
		drainedAt, drained := drains[machine]
		if joined[machine] || drained && !at.Before(drainedAt) {
			continue
		}
		var owner *objects.Group
		for _, g := range e.Groups {
			if strings.HasPrefix(machine, g.Namespace+"/"+g.Name+"-") && (owner == nil || len(g.Name) > len(owner.Name)) {
				owner = g
			}
		}
		marked[owner]++
	}
	return marked
}

// firstEvents returns, by "namespace/name", when each machine first had an event with that reason.
func firstEvents(events []kube.Object, reason string) map[string]time.Time {
	first := map[string]time.Time{}
	for _, event := range events {
		machine := event.Namespace + "/" + input.String(event.Node, "involvedObject", "name")
		at, _ := time.Parse(time.RFC3339, input.String(event.Node, "firstTimestamp")) // without one, it is the oldest
		earlier, seen := first[machine]
		if input.String(event.Node, "reason") == reason && (!seen || at.Before(earlier)) {
			first[machine] = at
		}
	}
	return first
}

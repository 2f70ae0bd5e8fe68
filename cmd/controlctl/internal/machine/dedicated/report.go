package dedicated

import (
	"context"
	"errors"
	"fmt"

	"github.com/storagectl/storagectl/agent/report"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/planner"
)

// ReportsFolder is where a state folder keeps each server's report, as SERVER.json.
const ReportsFolder = "reports"

func reportFile(server int64) string { return fmt.Sprintf("%s/%d.json", ReportsFolder, server) }

// Report trusts the host's key from now on, runs "storagectl report" there, and keeps the report in the
// state folder. A garbled one never takes the place of a good one.
func (f *Fleet) Report(ctx context.Context, host *Host, policy planner.Policy) (report.Report, error) {
	if err := f.remember(host); err != nil {
		return report.Report{}, err
	}
	out, err := f.RunAgent(ctx, host, append([]string{"report", "--output=json"}, policy.Args()...)...)
	if err != nil {
		return report.Report{}, err
	}
	if len(out.Stdout) == 0 && out.Code != 0 {
		return report.Report{}, fault.Wrap(out.Err("storagectl report")).
			Hintf("check that the agent is storagectl of the same release as controlctl")
	}
	r, err := report.Parse("its report", out.Stdout)
	if err == nil && (r.Kind != report.KindReport || planner.Build(r.Inventory, policy).Digest != r.Plan.Digest) {
		err = errors.New("its plan does not match its inventory")
	}
	if err != nil {
		kept := fmt.Sprintf("hosts/%d.garbled", host.Number)
		// Not wrapped: the hints for a file that someone saved do not apply.
		garbled := fault.Failf("its report is garbled: %s", err.Error()).
			Hintf("what arrived is in %s; run the command again, with an agent of the same release as controlctl", f.State.Path(kept))
		return report.Report{}, errors.Join(garbled, f.State.Write(kept, out.Stdout))
	}
	return r, f.State.Write(reportFile(host.Number), out.Stdout)
}

// Forget drops a server's saved report, ahead of a change to its disks.
func (f *Fleet) Forget(server int64) error { return f.State.Remove(reportFile(server)) }

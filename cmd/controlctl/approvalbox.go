package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/diskplan"
	"github.com/storagectl/storagectl/cmd/internal/ui"
	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/disks/smart"
	"github.com/storagectl/storagectl/internal/text"
	"github.com/storagectl/storagectl/planner"
)

const boxSide = "│ "

// drawReview draws a box for each group: each distinct layout once, then what is particular to each host.
func drawReview(c *ui.Console, review *diskplan.Review) {
	for _, g := range review.Groups {
		title := fmt.Sprintf("%s: %s", g.Name, text.Count(len(g.Hosts), "server"))
		if !slices.ContainsFunc(g.Hosts, func(h *diskplan.Host) bool { return !h.PoolOnNVMe() }) {
			title += ", labelled disk=nvme"
		}
		c.Printf("\n╭─ %s\n", c.Paint(ui.Strong, title))
		for _, hosts := range byLayout(g.Hosts) {
			drawLayout(c, hosts)
		}
		for _, h := range g.Hosts {
			drawHost(c, h)
		}
		c.Printf("╰─\n")
	}
}

func byLayout(hosts []*diskplan.Host) [][]*diskplan.Host {
	var alike [][]*diskplan.Host
	index := map[string]int{}
	for _, h := range hosts {
		var layout []string
		for _, d := range h.Plan.Disks {
			line := fmt.Sprint(d.Type, d.SizeBytes, d.OSBytes)
			for _, p := range d.Partitions {
				line += fmt.Sprint(p.Role, p.Extent, p.Action)
			}
			layout = append(layout, line)
		}
		slices.Sort(layout)
		key := fmt.Sprint(layout)
		if _, seen := index[key]; !seen {
			index[key], alike = len(alike), append(alike, nil)
		}
		alike[index[key]] = append(alike[index[key]], h)
	}
	return alike
}

func drawLayout(c *ui.Console, hosts []*diskplan.Host) {
	var servers []int64
	for _, h := range hosts {
		servers = append(servers, h.Server)
	}
	heading := "Layout of " + diskplan.NameServers(servers)
	if len(hosts) > 1 {
		heading += fmt.Sprintf(", shown for %d", servers[0])
	}
	c.Printf("%s%s\n", boxSide, c.Paint(ui.Accent, heading))
	planned := slices.Clone(hosts[0].Plan.Disks)
	for i := range planned {
		planned[i].Destroys = nil // drawHost has that of every host
	}
	c.Disks(boxSide, planned)
}

func drawHost(c *ui.Console, h *diskplan.Host) {
	verdict := c.Paint(ui.Good, "ready")
	if h.Err() != nil {
		verdict = c.Paint(ui.Bad, "cannot be approved")
	}
	c.Printf("%s%s  %s\n", boxSide, c.Paint(ui.Accent, fmt.Sprint("Server ", h.Server)), verdict)
	note := func(tone ui.Tone, format string, args ...any) {
		c.Printf("%s      %s\n", boxSide, c.Paint(tone, fmt.Sprintf(format, args...)))
	}
	for _, d := range h.Plan.Disks {
		health := smart.Health{Verdict: "not read"}
		if i := slices.IndexFunc(h.Health, func(health smart.Health) bool { return health.Name == d.Name }); i >= 0 {
			health = h.Health[i]
		}
		tones := map[smart.Verdict]ui.Tone{smart.OK: ui.Good, smart.Warn: ui.Notice, smart.Fail: ui.Bad}
		c.Printf("%s  %-8s %-22s %-12s health %s\n",
			boxSide, d.Name, d.ID, diskplan.Roles(d), c.Paint(tones[health.Verdict], string(health.Verdict)))
		for _, f := range health.Findings {
			if f.Waived {
				note(ui.Faint, "%s [%s, waived]", f.Message, f.Code)
			} else if !health.Virtual || f.Severity != smart.Unknown {
				note(tones[f.Severity], "%s [%s]", f.Message, f.Code)
			}
		}
		var kept []string
		for _, p := range d.Partitions {
			if p.Action != planner.Create {
				kept = append(kept, fmt.Sprintf("%s (%s)", planner.RoleName(p.Role), disks.FormatSize(p.SizeBytes)))
			}
		}
		if len(kept) > 0 {
			note(ui.Good, "keeps %s", strings.Join(kept, " and "))
		}
		for _, what := range d.Destroys {
			note(ui.Bad, "an install destroys %s", what)
		}
	}
	for _, s := range h.Plan.Skipped {
		if slices.ContainsFunc(h.Source.Inventory.Disks, func(d disks.Disk) bool { return d.Name == s.Name }) {
			c.Printf("%s  %-8s left alone: %s\n", boxSide, s.Name, strings.TrimSuffix(s.Reason, " by --exclude"))
		}
	}
}

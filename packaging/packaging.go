// Package packaging holds the exporter's manifests and alert rules, which controlctl also installs.
package packaging

import "embed"

// Files are those under kubernetes/, and the alert rules for disks.
//
//go:embed kubernetes/*.yaml prometheus/disks.rules.yaml
var Files embed.FS

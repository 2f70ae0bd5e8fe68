// Package examples holds the cluster files that "controlctl init" starts from, and their JSON Schema.
package examples

import "embed"

// Files are NAME.yaml for each example, and cluster.schema.json.
//
//go:embed *.yaml cluster.schema.json
var Files embed.FS

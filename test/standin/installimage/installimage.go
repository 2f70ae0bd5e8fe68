// Package installimage stands in for the installer of Hetzner's rescue system, in the labs.
//
// [Script] keeps the real one's rules. What it does to the disks is the lab's: it reads a file "disks.sh" beside it.
package installimage

import _ "embed" // for the script

// Where a rescue system has the installer and the default image.
const (
	Path  = "/root/.oldroot/nfs/install/installimage"
	Image = "/root/.oldroot/nfs/images/Ubuntu-2404-noble-amd64-base.tar.zst"
)

// Script is the installer.
//
//go:embed installimage.sh
var Script string

// Package buildinfo tells which release a program is.
package buildinfo

import "runtime/debug"

// version is set by the linker (-X), which cannot set a constant.
var version string

// Development is the version of a build that was given none.
const Development = "devel"

// Version returns the version given at link time, else the one that "go install" recorded.
func Version() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return Development
}

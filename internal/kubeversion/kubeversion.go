// Package kubeversion says which Kubernetes versions this release knows.
package kubeversion

import "fmt"

// NewestMinor is the latest Kubernetes 1.x that has a package repository.
const NewestMinor = 37

// IsNewer reports whether a version such as v1.34.3 is past [NewestMinor].
func IsNewer(version string) bool {
	var major, minor int
	_, _ = fmt.Sscanf(version, "v%d.%d", &major, &minor) // any other form is not newer
	return major > 1 || major == 1 && minor > NewestMinor
}

// IsOlder reports whether a version such as v1.34.3 is of a minor release before [NewestMinor].
func IsOlder(version string) bool {
	var minor int
	_, err := fmt.Sscanf(version, "v1.%d", &minor)
	return err == nil && minor < NewestMinor
}

//go:build !linux

package kubelab

import "syscall"

func dieWithParent() *syscall.SysProcAttr { return nil }

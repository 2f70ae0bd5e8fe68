// Package node tests the storagectl binary from outside: on disk images, and in the VM lab.
package node

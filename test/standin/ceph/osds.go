// Package ceph stands in for the ceph command in the pod of Rook's operator, as kubectl reaches it.
package ceph

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// OSD is the state of one daemon.
type OSD struct {
	UUID    string
	Up, Out bool
	// Needed is true until its data has all its copies elsewhere.
	Needed bool
}

// State is a cluster with one pool.
type State struct {
	OSDs map[int]*OSD
	// Copies is the pool's size, and Degraded says that no further OSD may stop.
	Copies   int
	Degraded bool
}

// Cluster answers by Ceph's rules for taking an OSD away.
type Cluster struct {
	// Stopped reports whether Kubernetes has stopped the pod of an OSD.
	Stopped func(id int) bool

	mu       sync.Mutex
	state    State
	listener net.Listener
}

// Start puts a kubectl in dir that passes its arguments to the cluster, over loopback.
func Start(dir string) (*Cluster, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0") //nolint:noctx // it ends with Close
	if err != nil {
		return nil, err
	}
	c := &Cluster{listener: listener, state: State{OSDs: map[int]*OSD{}, Copies: 3}}
	go c.serve()
	script := fmt.Sprintf("#!/bin/bash\nexec 3<>/dev/tcp/%s; echo \"$*\" >&3; read -r code <&3\n"+
		"if [ \"$code\" = 0 ]; then cat <&3; else cat <&3 >&2; fi; exit \"$code\"\n", strings.Replace(listener.Addr().String(), ":", "/", 1))
	return c, os.WriteFile(filepath.Join(dir, "kubectl"), []byte(script), 0o755)
}

// Close stops it.
func (c *Cluster) Close() { _ = c.listener.Close() } // it is closed only once

// With lets a test read or change the state.
func (c *Cluster) With(use func(*State)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	use(&c.state)
}

func (c *Cluster) serve() {
	for {
		conn, err := c.listener.Accept()
		if err != nil {
			return
		}
		line, _ := bufio.NewReader(conn).ReadString('\n') // a broken one is an unknown command
		_, command, _ := strings.Cut(line, " -- ceph ")
		words := slices.DeleteFunc(strings.Fields(command), func(w string) bool { return strings.HasPrefix(w, "--con") })
		if out, err := c.Run(words...); err != nil {
			fmt.Fprintf(conn, "1\n%s\n", err)
		} else {
			fmt.Fprintf(conn, "0\n%s\n", out)
		}
		_ = conn.Close() // the client may have gone
	}
}

// Run answers one ceph command.
func (c *Cluster) Run(words ...string) ([]byte, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(words) < 3 || words[0] != "osd" {
		return nil, fmt.Errorf("EINVAL: invalid command %q", words)
	}
	if words[1] == "dump" {
		return c.dump()
	}
	for _, word := range words[2:] {
		id, err := strconv.Atoi(word)
		if err != nil || c.state.OSDs[id] == nil {
			return nil, fmt.Errorf("EINVAL: there is no osd.%s", word)
		}
		if err := c.act(words[1], id, c.state.OSDs[id]); err != nil {
			return nil, err
		}
	}
	return nil, nil
}

func (c *Cluster) act(verb string, id int, osd *OSD) error {
	switch verb {
	case "out":
		osd.Out = true
	case "ok-to-stop":
		if c.state.Degraded && osd.Up {
			return errors.New("EBUSY: unsafe to stop osd(s) at this time")
		}
	case "safe-to-destroy", "purge":
		if !osd.Out || osd.Needed {
			return fmt.Errorf("EBUSY: OSD(s) %d have pgs currently mapped to them", id)
		}
		if verb == "purge" && osd.Up && !c.Stopped(id) {
			return fmt.Errorf("EBUSY: osd.%d is not down", id)
		}
		if verb == "purge" {
			delete(c.state.OSDs, id)
		}
	default:
		return fmt.Errorf("EINVAL: invalid command %q", verb)
	}
	return nil
}

func (c *Cluster) dump() ([]byte, error) {
	type row struct {
		OSD  int    `json:"osd"`
		UUID string `json:"uuid"`
		Up   int    `json:"up"`
	}
	rows := []row{}
	for _, id := range slices.Sorted(maps.Keys(c.state.OSDs)) {
		osd := c.state.OSDs[id]
		rows = append(rows, row{id, osd.UUID, map[bool]int{true: 1}[osd.Up]})
	}
	osds, err := json.Marshal(rows)
	return fmt.Appendf(nil, `{"flags": "sortbitwise", "pools": [{"size": %d}], "osds": %s}`, c.state.Copies, osds), err
}

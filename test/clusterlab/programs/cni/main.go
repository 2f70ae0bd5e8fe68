//go:build linux

// Cni stands in for flannel's CNI plugin. It reads what flanneld wrote about this node, and hands the work to the
// real bridge and host-local plugins.
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// bridge is the configuration of the bridge plugin.
type bridge struct {
	CNIVersion       string `json:"cniVersion"`
	Name             string `json:"name"`
	Type             string `json:"type"`
	MTU              int    `json:"mtu"`
	IsGateway        bool   `json:"isGateway"`
	IsDefaultGateway bool   `json:"isDefaultGateway"`
	HairpinMode      bool   `json:"hairpinMode"`
	Masquerade       bool   `json:"ipMasq"`
	IPAM             struct {
		Type   string  `json:"type"`
		Subnet string  `json:"subnet"`
		Routes []route `json:"routes"`
	} `json:"ipam"`
}

type route struct {
	To string `json:"dst"`
}

func main() {
	if err := run(); err != nil {
		message, _ := json.Marshal(err.Error())
		fmt.Printf(`{"cniVersion": "1.0.0", "code": 999, "msg": %s}`, message)
		os.Exit(1)
	}
}

func run() error {
	if os.Getenv("CNI_COMMAND") == "VERSION" {
		fmt.Print(`{"cniVersion": "1.0.0", "supportedVersions": ["0.3.1", "0.4.0", "1.0.0"]}`)
		return nil
	}
	var given struct {
		CNIVersion, Name string
		Delegate         bridge
	}
	if err := json.NewDecoder(os.Stdin).Decode(&given); err != nil {
		return err
	}
	file, err := os.ReadFile("/run/flannel/subnet.env")
	if err != nil && os.Getenv("CNI_COMMAND") == "DEL" {
		return nil // nothing was added since the boot
	}
	if err != nil {
		return err
	}
	node := map[string]string{}
	for _, line := range strings.Fields(string(file)) {
		key, value, _ := strings.Cut(line, "=")
		node[key] = value
	}
	b := given.Delegate
	b.CNIVersion, b.Name, b.Type, b.IsGateway = given.CNIVersion, given.Name, "bridge", true
	b.Masquerade = node["FLANNEL_IPMASQ"] != "true"
	b.IPAM.Type, b.IPAM.Routes = "host-local", []route{{node["FLANNEL_NETWORK"]}}
	// The file has the gateway's address, such as 10.244.1.1/24.
	subnet, err := netip.ParsePrefix(node["FLANNEL_SUBNET"])
	if err != nil {
		return err
	}
	b.IPAM.Subnet = subnet.Masked().String()
	if _, err := fmt.Sscan(node["FLANNEL_MTU"], &b.MTU); err != nil {
		return err
	}
	config, err := json.Marshal(b)
	if err != nil {
		return err
	}
	plugin := exec.CommandContext(context.Background(), filepath.Join(os.Getenv("CNI_PATH"), "bridge"))
	plugin.Stdin = bytes.NewReader(config)
	result, err := plugin.Output()
	if err != nil {
		return fmt.Errorf("bridge: %w: %s", err, result)
	}
	_, err = os.Stdout.Write(result)
	return err
}

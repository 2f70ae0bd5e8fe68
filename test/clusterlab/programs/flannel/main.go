// Flannel stands in for flanneld, whose own main needs modules that cannot be had everywhere. The leases, the
// choice of interface, VXLAN and the iptables rules are flannel's own code.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"net/http"
	"os/signal"
	"sync"
	"syscall"

	"github.com/flannel-io/flannel/pkg/backend"
	_ "github.com/flannel-io/flannel/pkg/backend/vxlan"
	"github.com/flannel-io/flannel/pkg/ip"
	"github.com/flannel-io/flannel/pkg/ipmatch"
	"github.com/flannel-io/flannel/pkg/subnet/kube"
	"github.com/flannel-io/flannel/pkg/trafficmngr/iptables"
)

const resyncSeconds = 60

type options struct {
	kube, masquerade            bool
	iface, ifaceRegex, canReach string
	healthPort                  int
}

func main() {
	var o options
	flag.BoolVar(&o.kube, "kube-subnet-mgr", false, "take the node's pod range from the Kubernetes API")
	flag.BoolVar(&o.masquerade, "ip-masq", false, "masquerade what leaves the pod network")
	flag.StringVar(&o.iface, "iface", "", "the interface between nodes")
	flag.StringVar(&o.ifaceRegex, "iface-regex", "", "a pattern for that interface")
	flag.StringVar(&o.canReach, "iface-can-reach", "", "an address that is routed over that interface")
	flag.IntVar(&o.healthPort, "healthz-port", 0, "the port of /healthz and /readyz")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	if err := run(ctx, o); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, o options) error {
	if !o.kube {
		return errors.New("there is no etcd for leases; pass --kube-subnet-mgr")
	}
	leases, err := kube.NewSubnetManager(ctx, "", "", "flannel.alpha.coreos.com", "/etc/kube-flannel/net-conf.json", true)
	if err != nil {
		return err
	}
	config, err := leases.GetNetworkConfig(ctx)
	if err != nil {
		return err
	}
	family, err := ipmatch.GetIPFamily(config.EnableIPv4, config.EnableIPv6)
	if err != nil {
		return err
	}
	link, err := ipmatch.LookupExtIface(o.iface, o.ifaceRegex, o.canReach, family, ipmatch.PublicIPOpts{})
	if err != nil {
		return err
	}
	tunnels, err := backend.NewManager(ctx, leases, link).GetBackend(config.BackendType)
	if err != nil {
		return err
	}
	var running sync.WaitGroup
	network, err := tunnels.RegisterNetwork(ctx, &running, config)
	if err != nil {
		return err
	}
	lease, rules := network.Lease(), &iptables.IPTablesManager{}
	if err := rules.Init(ctx); err != nil {
		return err
	}
	if o.masquerade {
		err := rules.SetupAndEnsureMasqRules(ctx, config.Network, ip.IP4Net{}, ip.IP4Net{},
			config.IPv6Network, ip.IP6Net{}, ip.IP6Net{}, lease, resyncSeconds, false)
		if err != nil {
			return err
		}
	}
	rules.SetupAndEnsureForwardRules(ctx, config.Network, config.IPv6Network, resyncSeconds)
	err = leases.HandleSubnetFile("/run/flannel/subnet.env", config, o.masquerade,
		lease.Subnet, lease.IPv6Subnet, network.MTU())
	if err != nil {
		return err
	}
	go network.Run(ctx)
	if err := leases.CompleteLease(ctx, lease, &running); err != nil {
		return err
	}
	failed := make(chan error, 1)
	if o.healthPort != 0 {
		healthy := http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
		go func() { failed <- http.ListenAndServe(fmt.Sprintf(":%d", o.healthPort), healthy) }()
	}
	select {
	case <-ctx.Done():
		return nil
	case err := <-failed:
		return err
	}
}

//go:build linux

// Hetzner stands in for Hetzner's cloud controller ("hetzner controller") and CSI driver ("hetzner csi"), in pods
// of the cluster lab. Both stop unless the Cloud API takes their token. The driver does nothing more.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
)

// endpoint is where the lab's pods find the Cloud stand-in.
const endpoint = "http://192.0.2.1/v1"

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	if err := run(ctx); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	if os.Getenv("HCLOUD_TOKEN") == "" {
		return errors.New("HCLOUD_TOKEN is not set")
	}
	cloud := hcloud.NewClient(hcloud.WithEndpoint(endpoint), hcloud.WithToken(os.Getenv("HCLOUD_TOKEN")))
	if _, err := cloud.Location.All(ctx); err != nil {
		return fmt.Errorf("check the token: %w", err)
	}
	if os.Args[1] == "controller" {
		return control(ctx, cloud)
	}
	<-ctx.Done()
	return nil
}

package manifests

import (
	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/internal/robot"
)

// PublicKeyKey is where the SSH Secret has the public key.
const PublicKeyKey = "ssh-publickey"

// Credentials are what CAPH needs to do its work.
type Credentials struct {
	// CloudToken is needed even where there are only Robot servers.
	CloudToken string
	Robot      robot.Credentials
	// KeyName must be the one that the key has in Robot.
	KeyName, PublicKey, PrivateKey string
}

func hetznerSecret(clusterName string) string { return clusterName + "-hetzner" }

func sshSecret(clusterName string) string { return clusterName + "-ssh" }

// RenderCredentials returns the two Secrets that the manifests of c refer to.
func RenderCredentials(c *config.Cluster, credentials Credentials) ([]byte, error) {
	w := newWriter(c)
	w.write("credentials", credentials)
	return w.out.Bytes(), w.err
}

package kube

import (
	"cmp"
	"time"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/storagectl/storagectl/internal/buildinfo"
	"github.com/storagectl/storagectl/internal/fault"
)

const requestDeadline = time.Minute

// Config chooses a cluster as kubectl does: Kubeconfig, else $KUBECONFIG, else ~/.kube/config.
type Config struct {
	Kubeconfig string
	Context    string
}

// Client is a connection to an API server.
type Client struct {
	// Server is the API server's address.
	Server string
	// Namespace is that of the kubeconfig's context.
	Namespace string

	rest *rest.RESTClient
}

// Connect reads the kubeconfig. It sends nothing.
func Connect(config Config) (*Client, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules, rules.WarnIfAllMissing = config.Kubeconfig, nil, false
	const hint = "name the management cluster with --kubeconfig or $KUBECONFIG, and --context"
	file, err := rules.Load()
	if err != nil {
		return nil, fault.Inputf("cannot read the kubeconfig: %w", err).Hintf(hint)
	}
	name := cmp.Or(config.Context, file.CurrentContext)
	switch {
	case len(file.Contexts) == 0:
		return nil, fault.Inputf("%w", ErrNoConfig).Hintf(hint)
	case name == "":
		return nil, fault.Inputf("the kubeconfig has no current context").Hintf(hint)
	case file.Contexts[name] == nil:
		return nil, fault.Inputf("the kubeconfig has no context %q", name).Hintf(`list them with "kubectl config get-contexts"`)
	}
	restConfig, err := clientcmd.NewNonInteractiveClientConfig(*file, name, &clientcmd.ConfigOverrides{}, rules).ClientConfig()
	if err != nil {
		return nil, fault.Inputf("kubeconfig context %q: %w", name, err).Hintf(hint)
	}
	// The dynamic client's own transport, kept raw so that replies are read as dumps are.
	restConfig = dynamic.ConfigFor(restConfig)
	restConfig.ContentType, restConfig.AcceptContentTypes = "application/json", "application/json"
	restConfig.UserAgent = "controlctl/" + buildinfo.Version()
	restConfig.Timeout, restConfig.QPS = requestDeadline, -1
	restConfig.WarningHandlerWithContext = rest.NoWarnings{}
	client, err := rest.UnversionedRESTClientFor(restConfig)
	if err != nil {
		return nil, fault.Inputf("kubeconfig context %q: %w", name, err).Hintf(hint)
	}
	return &Client{Server: restConfig.Host, Namespace: cmp.Or(file.Contexts[name].Namespace, "default"), rest: client}, nil
}

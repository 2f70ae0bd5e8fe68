package kube

import (
	"cmp"
	"time"

	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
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

	rest   *rest.RESTClient
	mapper *restmapper.DeferredDiscoveryRESTMapper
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
	client, err := New(restConfig)
	if err != nil {
		return nil, fault.Inputf("kubeconfig context %q: %w", name, err).Hintf(hint)
	}
	client.Namespace = cmp.Or(file.Contexts[name].Namespace, "default")
	return client, nil
}

// New returns a client for an API server. It sends nothing.
func New(config *rest.Config) (*Client, error) {
	// The dynamic client's own transport, kept raw so that replies are read as dumps are.
	config = dynamic.ConfigFor(config)
	config.ContentType, config.AcceptContentTypes = "application/json", "application/json"
	config.UserAgent = "controlctl/" + buildinfo.Version()
	config.Timeout, config.QPS = requestDeadline, -1
	config.WarningHandlerWithContext = rest.NoWarnings{}
	client, err := rest.UnversionedRESTClientFor(config)
	if err != nil {
		return nil, err
	}
	served, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, err
	}
	mapper := restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(served))
	return &Client{Server: config.Host, Namespace: "default", rest: client, mapper: mapper}, nil
}

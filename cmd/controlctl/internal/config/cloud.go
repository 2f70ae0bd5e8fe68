package config

// Provider names a cloud.
type Provider string

// The providers.
const (
	OnHCloud Provider = "hcloud"
	OnAzure  Provider = "azure"
)

// Cloud is how the cluster's provider differs from the others. Code checks these fields, not the provider's name.
type Cloud struct {
	Provider Provider
	// DomainKind is what the provider calls a set of servers that it keeps apart, and DomainTitle is that with its name.
	DomainKind, DomainTitle string
	// DomainSize is how many servers one holds. MaxDomains is how many a project holds, or 0 for no limit.
	DomainSize, MaxDomains int
	// SpreadsAll is true where every server is put in a domain, and not only those that must be apart.
	SpreadsAll bool
	// FaultDomains is how many a domain usually has in this region, and 0 where there are none.
	// FaultDomainsFixed is true where the file gives that number.
	FaultDomains      int
	FaultDomainsFixed bool
	// HasLocations is true where a group can spread over several zones.
	HasLocations bool
	// HasDataDisks is true where cloud servers get disks for a pool, and HasRobot where dedicated servers can join.
	HasDataDisks, HasRobot bool
	// HasController is true where there is a built-in cloud controller.
	HasController bool
	// HasScheduledEvents is true where a server can ask when the provider is going to restart it.
	HasScheduledEvents bool
}

// cloudRules are the checks that differ between providers.
type cloudRules interface {
	// section checks the provider's own part of the file.
	section() Cloud
	cloudGroup(*Group)
	// whole checks what needs the rest of the file.
	whole()
}

// chooseCloud is the one place that looks at which provider the file names.
func (k *checker) chooseCloud() {
	switch {
	case k.HCloud != nil && k.Azure != nil:
		k.problem("azure", "a cluster has only one provider; keep either hcloud or azure")
		k.HCloud, k.rules = nil, azureRules{k}
	case k.Azure != nil:
		k.rules = azureRules{k}
	case k.HCloud == nil:
		k.problem("hcloud", `missing; add "hcloud: {location: fsn1}", which Robot servers need too, or "azure: {region: westeurope}"`)
		k.HCloud = &HCloud{}
		fallthrough
	default:
		k.rules = hcloudRules{k}
	}
	k.Cloud = k.rules.section()
}

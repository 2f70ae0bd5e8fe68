package manual

import (
	"path/filepath"
	"testing"

	"github.com/storagectl/storagectl/test/binary"
	"github.com/storagectl/storagectl/test/manual/reader"
)

func programs(t *testing.T) string {
	t.Helper()
	binary.Build(t, "storagectl")
	return filepath.Dir(binary.Build(t, "controlctl"))
}

func newReader(t *testing.T, cluster string) *reader.Reader {
	t.Helper()
	return reader.New(t, programs(t), cluster)
}

func onHetznerCloud(t *testing.T) *reader.Reader {
	t.Helper()
	r := newReader(t, "acme")
	r.Expect("root", "master-0", "master-1", "master-2", "node-0", "node-1")
	return r
}

func onDedicatedServers(t *testing.T) *reader.Reader {
	t.Helper()
	r := newReader(t, "metal")
	r.Rent(1234567, 1234568, 1234569, 1234570, 1234571, 1234572)
	return r
}

func TestTheREADMEsJob(t *testing.T) {
	t.Parallel()
	reader.FollowREADME(t, programs(t))
}

func TestAFirstClusterOnHetznerCloud(t *testing.T) {
	t.Parallel()
	onHetznerCloud(t).Follow("docs/hetzner-cloud.md")
}

func TestAFirstClusterOnDedicatedServers(t *testing.T) {
	t.Parallel()
	onDedicatedServers(t).Follow("docs/bare-metal.md")
}

func TestAFirstClusterOnAzure(t *testing.T) {
	t.Parallel()
	r := newReader(t, "acme")
	r.Expect("azureuser", "master-0", "master-1", "master-2", "node-0", "node-1", "node-2", "node-3")
	r.Follow("docs/azure.md")
}

func TestTheVolumesPage(t *testing.T) {
	t.Parallel()
	r := onDedicatedServers(t)
	r.Type("controlctl init --example bare-metal").Want(t, 0)
	r.Follow("docs/volumes.md")
}

func TestThePagesThatEditACluster(t *testing.T) {
	t.Parallel()
	r := onHetznerCloud(t)
	r.Follow("README.md")
	r.Follow("docs/upgrading.md")
	r.Follow("docs/team.md")
	r.Follow("docs/network.md")
}

func TestAFirstClusterUnderClusterAPI(t *testing.T) {
	t.Parallel()
	r := onDedicatedServers(t)
	r.Type("controlctl init --example cluster-api && sed -i 's/downloads.example.com/127.0.0.1:1/' cluster.yaml").Want(t, 0)
	r.Follow("docs/cluster-api.md")
}

package cloudinit

import (
	_ "embed" // for the scripts
	"fmt"

	"sigs.k8s.io/yaml"
)

// Where [UserData] puts the node's kubeadm configuration, and the script that joins it without a
// token in user data: "JoinPath invite [master]" on a master, piped to "JoinPath accept" on the node.
const (
	KubeadmPath = "/etc/kubeadm.yaml"
	JoinPath    = "/usr/local/sbin/kubeadm-join"
)

//go:embed join.sh
var joinScript string

// UserData returns the cloud-config that installs Kubernetes on node and leaves it ready for kubeadm.
func UserData(cluster Cluster, node Node) (string, error) {
	kubeadm, err := kubeadmConfig(cluster, node)
	if err != nil {
		return "", fmt.Errorf("kubeadm configuration of %s: %w", node.Name, err)
	}
	type writeFile struct {
		Path        string `json:"path"`
		Permissions string `json:"permissions"`
		Content     string `json:"content"`
	}
	config, err := yaml.Marshal(struct {
		PasswordLogin bool        `json:"ssh_pwauth"`
		Files         []writeFile `json:"write_files"`
		Commands      [][]string  `json:"runcmd"`
	}{
		Files: []writeFile{
			{KubeadmPath, "0600", string(kubeadm)},
			{InstallPath, "0755", InstallScript(cluster.KubernetesVersion, cluster.ContainerdVersion)},
			{JoinPath, "0755", joinScript},
		},
		Commands: [][]string{{InstallPath}},
	})
	if err != nil {
		return "", fmt.Errorf("user data of %s: %w", node.Name, err)
	}
	return "#cloud-config\n" + string(config), nil
}

package cloudinit

import (
	_ "embed" // for the scripts
	"fmt"

	"sigs.k8s.io/yaml"
)

// Files that [UserData] puts on a node.
const (
	// InitConfigPath is for "kubeadm init --config", on the first master.
	InitConfigPath = "/etc/kubeadm/init.yaml"
	// JoinPath joins a node without a token in user data: pipe "JoinPath invite [master]" on a
	// master to "JoinPath accept" on the node.
	JoinPath = "/usr/local/sbin/kubeadm-join"
	// JoinConfigPath is for "kubeadm join --config".
	JoinConfigPath = "/etc/kubeadm/join.yaml"
)

//go:embed join.sh
var joinScript string

// UserData returns the cloud-config that installs Kubernetes on node and leaves it ready for kubeadm.
// The steps run ahead of the install.
func UserData(cluster Cluster, node Node, steps ...Step) (string, error) {
	join, err := JoinConfig(cluster, node)
	files := []File{{JoinPath, "0755", joinScript}, {JoinConfigPath, "0600", string(join)}}
	if err == nil && node.Role == FirstMaster {
		var first []byte
		first, err = InitConfig(cluster, node)
		files = append(files, File{InitConfigPath, "0600", string(first)})
	}
	if err != nil {
		return "", fmt.Errorf("user data of %s: %w", node.Name, err)
	}
	return InstallUserData(cluster, nil, append([]Step{{Files: files}}, steps...)...)
}

// InstallUserData is [UserData] for a node that gets kubeadm's configuration over SSH. It lets in
// authorizedKeys, which are lines of that file, besides the provider's key.
func InstallUserData(cluster Cluster, authorizedKeys []string, steps ...Step) (string, error) {
	type writeFile struct {
		Path        string `json:"path"`
		Permissions string `json:"permissions"`
		Content     string `json:"content"`
	}
	files := []writeFile{{InstallPath, "0755", NodeScript(cluster.KubernetesVersion, cluster.ContainerdVersion)}}
	var commands [][]string
	for _, step := range steps {
		for _, f := range step.Files {
			files = append(files, writeFile{f.Path, f.Mode, f.Content})
		}
		for _, command := range step.Before {
			commands = append(commands, []string{"eval", command}) // in runcmd's own shell, which its exit must end
		}
	}
	config, err := yaml.Marshal(struct {
		PasswordLogin bool        `json:"ssh_pwauth"`
		Keys          []string    `json:"ssh_authorized_keys,omitempty"`
		Files         []writeFile `json:"write_files"`
		Commands      [][]string  `json:"runcmd"`
	}{Keys: authorizedKeys, Files: files, Commands: append(commands, []string{InstallPath})})
	if err != nil {
		return "", fmt.Errorf("user data: %w", err)
	}
	return "#cloud-config\n" + string(config), nil
}

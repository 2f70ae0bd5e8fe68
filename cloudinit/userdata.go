package cloudinit

import (
	"cmp"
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

	joinConfigPath = "/etc/kubeadm/join.yaml"
)

//go:embed join.sh
var joinScript string

// UserData returns the cloud-config that installs Kubernetes on node and leaves it ready for kubeadm.
// The steps run ahead of the install.
func UserData(cluster Cluster, node Node, steps ...Step) (string, error) {
	type writeFile struct {
		Path        string `json:"path"`
		Permissions string `json:"permissions"`
		Content     string `json:"content"`
	}
	join, err := joinConfig(cluster, node)
	files := []writeFile{
		{InstallPath, "0755", InstallScript(cluster.KubernetesVersion, cluster.ContainerdVersion)},
		{JoinPath, "0755", joinScript},
		{joinConfigPath, "0600", string(join)},
	}
	if err == nil && node.Role == FirstMaster {
		var first []byte
		first, err = initConfig(cluster, node)
		files = append(files, writeFile{InitConfigPath, "0600", string(first)})
	}
	var commands [][]string
	for _, step := range steps {
		for _, f := range step.Files {
			files = append(files, writeFile{f.Path, f.Mode, f.Content})
		}
		for _, command := range step.Before {
			commands = append(commands, []string{"eval", command}) // in runcmd's own shell, which its exit must end
		}
	}
	config, configErr := yaml.Marshal(struct {
		PasswordLogin bool        `json:"ssh_pwauth"`
		Files         []writeFile `json:"write_files"`
		Commands      [][]string  `json:"runcmd"`
	}{Files: files, Commands: append(commands, []string{InstallPath})})
	if err = cmp.Or(err, configErr); err != nil {
		return "", fmt.Errorf("user data of %s: %w", node.Name, err)
	}
	return "#cloud-config\n" + string(config), nil
}

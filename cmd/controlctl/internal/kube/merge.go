package kube

import (
	"bytes"
	"maps"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/storagectl/storagectl/internal/fault"
)

// Merge adds a kubeconfig to the user's as kubectl would, makes its context the current one, and
// returns the file's path. It never replaces the entries of another cluster.
func Merge(kubeconfig []byte) (string, error) {
	ours, err := clientcmd.Load(kubeconfig)
	if err != nil {
		return "", err
	}
	files := clientcmd.NewDefaultPathOptions()
	theirs, err := files.GetStartingConfig()
	if err != nil {
		return "", fault.Inputf("cannot read your kubeconfig: %w", err).Hintf("correct it, or name another with $KUBECONFIG")
	}
	path := files.GetDefaultFilename()
	for name, context := range ours.Contexts {
		had, cluster := theirs.Clusters[name], ours.Clusters[name]
		same := had != nil && bytes.Equal(had.CertificateAuthorityData, cluster.CertificateAuthorityData)
		if !same && (had != nil || theirs.Contexts[name] != nil) {
			return "", fault.Refusef("%s already has an entry %s, of another cluster", path, name).
				Hintf(`rename it, or remove it with "kubectl config delete-cluster %s" and `+
					`"kubectl config delete-context %[1]s"`, name)
		}
		if old := theirs.Contexts[name]; old != nil {
			context.Namespace = old.Namespace
		}
	}
	maps.Copy(theirs.Clusters, ours.Clusters)
	maps.Copy(theirs.AuthInfos, ours.AuthInfos)
	maps.Copy(theirs.Contexts, ours.Contexts)
	theirs.CurrentContext = ours.CurrentContext
	return path, clientcmd.ModifyConfig(files, *theirs, false)
}

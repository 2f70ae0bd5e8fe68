package cloud_test

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"

	"github.com/storagectl/storagectl/test/standin/hcloud"
)

// backupOf writes the format that the manual describes.
func backupOf(l *laptop, name, id, version string) string {
	data := "etcd's data"
	sum := sha256.Sum256([]byte(data))
	files := map[string]string{"etcd.db": data + string(sum[:]), "pki/sa.key": "", "pki/sa.pub": "", "backup.json": fmt.Sprintf(
		`{"apiVersion": "storagectl/v1", "kind": "Backup", "name": %q, "id": %q, "kubernetes": %q, "sha256": "%x"}`, name, id, version, sum)}
	for _, authority := range []string{"ca", "front-proxy-ca", "etcd/ca"} {
		files["pki/"+authority+".crt"], files["pki/"+authority+".key"] = "", ""
	}
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	for name, content := range files {
		w, err := archive.Create(name)
		l.must(err)
		_, err = w.Write([]byte(content))
		l.must(err)
	}
	l.must(archive.Close())
	return packed.String()
}

func TestARestoreRefusesTheWrongFile(t *testing.T) {
	l := newLaptop(t, hcloud.Config{}, sized(1, 1))
	l.bootstrap()
	l.readOnly("upgrade").Want(t, 2, "is for a cluster with kubernetes.managedBy: controlctl")
	l.write("cluster.yaml", strings.Replace(sized(1, 1), "v1.34.3", "v1.34.3, managedBy: controlctl", 1))
	id := l.server("acme-master-0").Labels["cluster-id"]
	good := backupOf(l, "acme", id, "v1.34.3")
	for reason, file := range map[string]string{
		`backup of the cluster "shop"`:    backupOf(l, "shop", id, "v1.34.3"),
		"another cluster called acme":     backupOf(l, "acme", "0123456789abcdef", "v1.34.3"),
		"was taken at Kubernetes v1.33.4": backupOf(l, "acme", id, "v1.33.4"),
		"is damaged":                      good[:len(good)-30],
		"is not a backup":                 sized(1, 1),
	} {
		l.write("backup.zip", file)
		for _, folder := range []string{"--state-dir=", "--state-dir=empty"} {
			l.readOnly("restore", "backup.zip", "--yes", folder).Want(t, 3, reason, "nothing was changed")
		}
	}
}

func TestFlagsThatCannotBeMeant(t *testing.T) {
	l := newLaptop(t, hcloud.Config{}, strings.Replace(sized(1, 1), "v1.34.3", "v1.34.3, managedBy: controlctl", 1))
	l.readOnly("backup", "cluster.yaml").Want(t, 3, "cluster.yaml exists already")
	l.readOnly("kubeconfig", "--group=dev").Want(t, 2, "--group is for the credentials of a named --user")
	l.readOnly("kubeconfig", "--user=ada", "--valid=1m").Want(t, 2, "from 10m")
	l.readOnly("kubeconfig", "--user=ada", "--group=system:masters").Want(t, 2, "cannot be limited")
	l.readOnly("upgrade", "--watch").Want(t, 2, "--watch is for a cluster under Cluster API")
	l.readOnly("node", "reboot", "node-0").Want(t, 3, "has no servers here")
}

func TestAnUnknownVersionGetsAWarningInEveryMode(t *testing.T) {
	for _, mode := range []string{"user", "controlctl", "clusterAPI"} {
		l := newLaptop(t, hcloud.Config{}, strings.Replace(sized(1, 1), "v1.34.3", "v1.43.3, managedBy: "+mode, 1))
		l.run("placement").Want(t, 0, "v1.43.3 is newer than any release that this controlctl knows")
	}
}

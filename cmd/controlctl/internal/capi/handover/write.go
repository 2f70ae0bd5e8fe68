package handover

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/renameio/v2"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/capi/manifests"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/capi/objects"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/kube"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/state"
)

// handOver asks for the approval, then writes and applies.
func (m *Handover) handOver(ctx context.Context, done *Result, rendered []byte) error {
	parsed, err := kube.Parse("the manifests", rendered)
	if err != nil {
		return err
	}
	question := "Approve, and write the manifests?"
	if m.Apply {
		if parsed, err = m.additions(ctx, done, parsed); err != nil {
			return err
		}
		if !done.OnlyRegisters {
			if err := m.fetchAddons(ctx, done.Review); err != nil {
				return err
			}
			m.noteAddons()
		}
		question = fmt.Sprintf("Approve, and apply the manifests to %s? CAPH then installs the servers that are new.", m.client.Server)
	} else {
		m.warnOfRollout(parsed)
	}
	if !m.Yes {
		if err := m.Console.Confirm(ctx, question); err != nil {
			return err
		}
	}
	if err := m.Fleet.State.Write(state.ManifestsFile, rendered); err != nil {
		return err
	}
	if err := m.saveRecord(false); err != nil {
		return err
	}
	done.Manifests = m.Fleet.State.Path(state.ManifestsFile)
	if m.Out != "" {
		if err := renameio.WriteFile(m.Out, rendered, 0o644, renameio.WithTempDir(filepath.Dir(m.Out))); err != nil {
			return fmt.Errorf("--out: %w", err)
		}
		done.Manifests = m.Out
	}
	if !m.Apply && m.SecretsOut == "" {
		return nil
	}
	secrets, err := m.credentials(ctx)
	if err != nil {
		return err
	}
	if m.SecretsOut != "" {
		if err := writeSecret(m.SecretsOut, secrets); err != nil {
			return fmt.Errorf("--secrets-out: %w", err)
		}
	}
	if !m.Apply {
		return nil
	}
	if err := m.apply(ctx, secrets, parsed); err != nil {
		return err
	}
	done.Applied = true
	if err := m.saveRecord(true); err != nil || done.OnlyRegisters {
		return err
	}
	// The API answers only where the failover IP leads to a master.
	done.FailoverServer, err = m.routeToFirstMaster(ctx)
	if err != nil || !m.Wait {
		return err
	}
	return m.finish(ctx, done, parsed)
}

// additions returns the part of the manifests that deletes no machine, and notes what that leaves pending.
func (m *Handover) additions(ctx context.Context, done *Result, all []kube.Object) ([]kube.Object, error) {
	additions, pending, err := objects.Additions(ctx, m.client, m.Cluster.ClusterAPI.Namespace, all)
	for _, edit := range pending {
		m.Console.Warnf("pending: %s", edit)
	}
	done.Pending, done.OnlyRegisters = append(done.Pending, pending...), len(pending) > 0
	return additions, err
}

func (m *Handover) credentials(ctx context.Context) ([]byte, error) {
	key := m.Fleet.Identity.Unattended
	credentials := manifests.Credentials{CloudToken: m.token, KeyName: m.Cluster.Name, PublicKey: key.Public()}
	private, err := os.ReadFile(key.Path)
	if err != nil {
		return nil, err
	}
	credentials.PrivateKey = string(private)
	if m.Fleet.Robot != nil {
		stored, err := m.Fleet.Robot.EnsureKey(ctx, m.Cluster.Name, key.Signer.PublicKey())
		if err != nil {
			return nil, fmt.Errorf("registering CAPH's SSH key: %w", err)
		}
		credentials.KeyName, credentials.Robot = stored.Name, m.Fleet.Robot.Credentials()
	}
	return manifests.RenderCredentials(m.Cluster, credentials)
}

// writeSecret makes a new file, so that an older one's wider mode is not inherited.
func writeSecret(path string, data []byte) error {
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithStaticPermissions(0o600))
	if err != nil {
		return err
	}
	defer file.Cleanup() //nolint:errcheck // it does nothing after the replace
	if _, err := file.Write(data); err != nil {
		return err
	}
	return file.CloseAtomicallyReplace()
}

// warnOfRollout is for those who apply the file themselves, past the check that --apply makes.
func (m *Handover) warnOfRollout(parsed []kube.Object) {
	// Without readable manifests of an earlier run there is nothing to compare.
	data, _, _ := m.Fleet.State.Read(state.ManifestsFile)
	earlier, _ := kube.Parse(state.ManifestsFile, data)
	var gone []string
	for _, old := range earlier {
		stays := slices.ContainsFunc(parsed, func(o kube.Object) bool { return o.String() == old.String() })
		if strings.HasSuffix(old.KindName, "Template") && !stays {
			gone = append(gone, old.Name)
		}
	}
	if len(gone) > 0 {
		m.Console.Warnf(`these manifests no longer have the templates %s; applying them by hand re-images `+
			`the machines made from those, without the checks of "controlctl upgrade"`, strings.Join(gone, ", "))
	}
}

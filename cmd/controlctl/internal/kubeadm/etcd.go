package kubeadm

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	etcd "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"

	"github.com/storagectl/storagectl/internal/fault"
)

const etcdTimeout = 5 * time.Second

// Member is a member of etcd.
type Member struct {
	// Name is its node's, and empty until it has started.
	Name    string `json:"name"`
	Address string `json:"address"`
	Learner bool   `json:"learner,omitempty"`
	Leader  bool   `json:"leader,omitempty"`
	// Problem is empty for a healthy member.
	Problem string `json:"problem,omitempty"`

	id      uint64
	version string
}

func (m Member) String() string { return cmp.Or(m.Name, m.Address) }

// etcd connects to the master's own member. The others are reached through the same host.
func (cp *ControlPlane) etcd(ctx context.Context) (*etcd.Client, error) {
	way := cp.way.Load()
	pem, err := output(ctx, way.host, "reading etcd's certificates on "+cp.Master(),
		"cd /etc/kubernetes/pki/etcd && cat healthcheck-client.crt healthcheck-client.key ca.crt")
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(pem, pem)
	if err != nil {
		return nil, fmt.Errorf("etcd's certificates on %s: %w", cp.Master(), err)
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(pem)
	return etcd.New(etcd.Config{
		Endpoints: []string{clientURL(way.PrivateIP.String())}, Context: ctx, Logger: zap.NewNop(),
		TLS: &tls.Config{Certificates: []tls.Certificate{pair}, RootCAs: roots},
		DialOptions: []grpc.DialOption{grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) {
			return way.host.DialContext(ctx, "tcp", address)
		})},
	})
}

func clientURL(address string) string { return "https://" + net.JoinHostPort(address, "2379") }

// Members returns etcd's members, and asks each how it is.
func (cp *ControlPlane) Members(ctx context.Context) ([]Member, error) {
	client, err := cp.etcd(ctx)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	members, err := listMembers(ctx, client)
	var asking sync.WaitGroup
	for i := range members {
		asking.Go(func() { members[i].examine(ctx, client) })
	}
	asking.Wait()
	return members, err
}

func listMembers(ctx context.Context, client *etcd.Client) ([]Member, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	list, err := client.MemberList(ctx)
	if err != nil {
		return nil, fmt.Errorf("listing etcd's members: %w", err)
	}
	var members []Member
	for _, m := range list.Members {
		member := Member{Name: m.Name, Learner: m.IsLearner, id: m.ID}
		for _, peer := range m.PeerURLs {
			if u, err := url.Parse(peer); err == nil {
				member.Address = u.Hostname()
			}
		}
		members = append(members, member)
	}
	slices.SortFunc(members, func(a, b Member) int { return strings.Compare(a.String(), b.String()) })
	return members, nil
}

func (m *Member) examine(ctx context.Context, client *etcd.Client) {
	ctx, cancel := context.WithTimeout(ctx, etcdTimeout)
	defer cancel()
	switch status, err := client.Status(ctx, clientURL(m.Address)); {
	case err != nil:
		m.Problem = "does not answer"
	case len(status.Errors) > 0:
		m.Problem = strings.Join(status.Errors, "; ")
	case m.Learner:
		m.Problem = "has not finished joining"
	default:
		m.Leader, m.version = status.Leader == m.id, status.Version
	}
}

// removeMember takes out what an earlier machine of that name or address, or an unfinished join, left in
// etcd. "kubeadm reset" only warns where it cannot.
func (cp *ControlPlane) removeMember(ctx context.Context, m Machine) error {
	client, err := cp.etcd(ctx)
	if err != nil {
		return err
	}
	defer client.Close()
	// etcd refuses for some seconds after a member has come or gone.
	return retry(ctx, time.Minute, func(ctx context.Context) error {
		members, err := listMembers(ctx, client)
		for _, member := range members {
			if member.Name != m.Name && member.Address != m.PrivateIP.String() {
				continue
			}
			if _, err := client.MemberRemove(ctx, member.id); err != nil {
				return fmt.Errorf("removing the etcd member %s: %w", member, err)
			}
		}
		return err
	})
}

// awaitHealthyEtcd keeps a new member from raising the quorum of an etcd that is short of one.
func (cp *ControlPlane) awaitHealthyEtcd(ctx context.Context) error {
	return retry(ctx, 30*time.Second, func(context.Context) error {
		members, err := cp.Members(ctx)
		for _, m := range members {
			if m.Problem != "" {
				return fault.Refusef("the etcd member %s %s, and a further master could cost etcd its quorum", m, m.Problem).
					Hintf(`bring that master back, or run "controlctl node replace %s"`, m)
			}
		}
		return err
	})
}

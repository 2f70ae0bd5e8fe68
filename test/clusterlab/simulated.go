//go:build linux

package clusterlab

import (
	"archive/tar"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// simulate takes the simulated workers out of the world, and runs them.
func (l *Lab) simulate(w *world) error {
	if l.config.SimulatedJoin == 0 {
		return nil
	}
	var errs []error
	wanted := map[string]bool{}
	for _, m := range w.machines {
		wanted[m.id] = m.worker && m.on && len(m.links) > 1
		if wanted[m.id] && l.simulated[m.id] == nil {
			errs = append(errs, l.startWorker(m))
		}
	}
	for id, stop := range l.simulated {
		if !wanted[id] {
			stop()
			delete(l.simulated, id)
		}
	}
	w.machines = slices.DeleteFunc(w.machines, func(m machine) bool { return m.worker })
	return errors.Join(errs...)
}

// worker is an SSH server on which every command succeeds at once and prints nothing, as a node's own CPU would
// cost the laptop no time. A command that is fed an invitation is a join.
type worker struct {
	machine
	lab *Lab
	// life ends when the server is deleted.
	life     context.Context
	joinTime time.Duration
	// ownProvider is set where no cloud controller initialises its Node.
	ownProvider bool
}

func (l *Lab) startWorker(m machine) error {
	life, end := context.WithCancel(context.Background())
	w, public := worker{machine: m, lab: l, life: life, joinTime: l.config.SimulatedJoin}, m.links[0].address
	config := &ssh.ServerConfig{PublicKeyCallback: func(_ ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
		offered := strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key)))
		if !slices.ContainsFunc(m.keys, func(line string) bool { return strings.HasPrefix(line, offered) }) {
			return nil, errors.New("unknown key")
		}
		return &ssh.Permissions{}, nil
	}}
	_, private, _ := ed25519.GenerateKey(nil) // neither can fail
	hostKey, _ := ssh.NewSignerFromKey(private)
	config.AddHostKey(hostKey)
	routed := fabric.ip(fmt.Sprintf("route replace local %s dev lo", public))
	sshd := frontend{endpoint{fabric, public}, 22}
	stop, err := serve(sshd, func(_ context.Context, conn net.Conn) { w.talk(conn, config) })
	if err = errors.Join(routed, err); err != nil {
		end()
		return err
	}
	l.simulated[m.id] = func() {
		end()
		stop()
		if err := fabric.ip(fmt.Sprintf("route delete local %s dev lo", public)); err != nil {
			l.tb.Error(err)
		}
	}
	return nil
}

func (w worker) talk(conn net.Conn, config *ssh.ServerConfig) {
	defer conn.Close()
	_, channels, requests, err := ssh.NewServerConn(conn, config)
	if err != nil {
		return
	}
	go ssh.DiscardRequests(requests)
	for offered := range channels {
		if session, requests, err := offered.Accept(); err == nil {
			go w.session(session, requests)
		}
	}
}

func (w worker) session(session ssh.Channel, requests <-chan *ssh.Request) {
	defer func() { _ = session.Close() }() // the client may be gone, here and below
	for request := range requests {
		_ = request.Reply(request.Type == "exec", nil)
		if request.Type != "exec" {
			continue
		}
		var exit struct{ Code uint32 }
		if err := w.run(session); err != nil {
			fmt.Fprintln(session.Stderr(), err)
			exit.Code = 1
		}
		_, _ = session.SendRequest("exit-status", false, ssh.Marshal(exit))
		return
	}
}

func (w worker) run(stdin io.Reader) error {
	archive := tar.NewReader(stdin)
	var invitation []byte
	if header, err := archive.Next(); err == nil && header.Name == "discovery.conf" {
		invitation, _ = io.ReadAll(archive) // one that is cut short is refused below
	}
	if _, err := io.Copy(io.Discard, stdin); err != nil || invitation == nil {
		return err
	}
	return w.join(invitation)
}

const (
	whoAmI        = `{"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}`
	readyStatus   = `"status": {"conditions": [{"type": "Ready", "status": "True", "lastHeartbeatTime": %q}]}`
	simulatedNode = `{"metadata": {"name": %[1]q, "labels": {"kubernetes.io/hostname": %[1]q}},
		"spec": {"taints": [%[3]s]}, %[2]s}`
	uninitialized = `{"key": "node.cloudprovider.kubernetes.io/uninitialized", "value": "true", "effect": "NoSchedule"}`
)

// join has the real API server check the invitation. The Node is registered with a master's credentials.
func (w worker) join(invitation []byte) error {
	done := time.After(w.joinTime)
	if err := w.call(invitation, "POST /apis/authentication.k8s.io/v1/selfsubjectreviews", whoAmI); err != nil {
		return err
	}
	<-done
	files, _ := filepath.Glob(filepath.Join(w.lab.dir, "*/upper/etc/kubernetes/admin.conf")) // the pattern is valid
	if len(files) == 0 {
		return errors.New("there is no master")
	}
	admin, err := os.ReadFile(files[0])
	if err != nil {
		return err
	}
	status := func() string { return fmt.Sprintf(readyStatus, time.Now().Format(time.RFC3339)) }
	taint := uninitialized
	if w.ownProvider {
		taint = ""
	}
	if err := w.call(admin, "POST /api/v1/nodes", fmt.Sprintf(simulatedNode, w.name, status(), taint)); err != nil {
		return err
	}
	go func() {
		for ticks := time.Tick(20 * time.Second); w.life.Err() == nil; {
			<-ticks
			_ = w.call(admin, "PATCH /api/v1/nodes/"+w.name+"/status", "{"+status()+"}") // a kubelet would try again too
		}
	}()
	return nil
}

// call sends a request to the API from within the private network.
func (w worker) call(kubeconfig []byte, line, body string) error {
	config, err := clientcmd.RESTConfigFromKubeConfig(kubeconfig)
	if err != nil {
		return err
	}
	from := endpoint{w.links[1].router, w.links[1].gateway}
	config.Timeout = time.Minute
	config.Dial = func(ctx context.Context, _, address string) (net.Conn, error) { return from.dial(ctx, address) }
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		return err
	}
	method, path, _ := strings.Cut(line, " ")
	request, err := http.NewRequestWithContext(w.life, method, config.Host+path, strings.NewReader(body))
	if err != nil {
		return err
	}
	request.Close = true
	request.Header.Set("Content-Type", "application/json")
	if method == http.MethodPatch {
		request.Header.Set("Content-Type", "application/strategic-merge-patch+json")
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusMultipleChoices {
		answer, _ := io.ReadAll(response.Body)
		return fmt.Errorf("%s: %s", line, answer)
	}
	return nil
}

//go:build linux

package clusterlab

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// enterFabric begins a script. It looks for the first process of a namespace, and runs what follows beside it.
const enterFabric = `#!/bin/sh
for p in /proc/[0-9]*; do
  [ "$(readlink $p/ns/pid)" = %q ] && grep -q '^NSpid:.*\s1$' $p/status && first=${p#/proc/}
done 2>/dev/null
exec nsenter --net --mount --pid --target "${first:?the lab has ended}" `

// postMortem saves the nodes' logs. With STORAGECTL_HOLD=5m it then keeps the lab up that long, for a look inside.
func (l *Lab) postMortem() {
	dir, err := os.MkdirTemp("", "clusterlab-logs-")
	if err != nil {
		l.tb.Error(err)
		return
	}
	// These scripts lead in from outside the fabric, where processes have other numbers.
	namespace, _ := os.Readlink("/proc/self/ns/pid")
	enter := fmt.Sprintf(enterFabric, namespace)
	files := map[string]string{"laptop": fmt.Sprintf("%senv -C %q '%s' bash -c \"${*:-bash}\"\n",
		enter, l.Controlctl.Dir, strings.Join(l.Controlctl.Env, "' '"))}
	for name, node := range l.byName() {
		if args := node.enter(`"${*:-bash}"`); args != nil {
			files[name+".log"], files[name] = string(node.logs()), enter+"nsenter "+strings.Join(args, " ")+"\n"
		}
	}
	hold, _ := time.ParseDuration(os.Getenv("STORAGECTL_HOLD"))
	for name, content := range files {
		if hold == 0 && !strings.HasSuffix(name, ".log") {
			continue
		}
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o700); err != nil {
			l.tb.Error(err)
		}
	}
	l.tb.Logf("the nodes' logs are in %s", dir)
	if hold > 0 {
		fmt.Printf("For %s, or until you delete it, %s/laptop runs a command on the laptop. Each node has such a script.\n",
			hold, dir)
	}
	for deadline := time.Now().Add(hold); err == nil && time.Now().Before(deadline); time.Sleep(time.Second) {
		_, err = os.Stat(filepath.Join(dir, "laptop"))
	}
}

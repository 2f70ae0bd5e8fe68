package doctor

import (
	"encoding/json"
	"regexp"
	"strconv"
	"strings"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/capi/objects"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/kube"
	"github.com/storagectl/storagectl/internal/text"
)

// line joins words into a shell command.
func line(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = text.ShellQuote(word)
	}
	return strings.Join(quoted, " ")
}

func and(commands ...string) string { return strings.Join(commands, " && ") }

// command adds the flags that choose the cluster and the namespace.
func (o Options) command(namespace string, words ...string) string {
	for _, flag := range [][2]string{{"-n", namespace}, {"--kubeconfig", o.Config.Kubeconfig}, {"--context", o.Config.Context}} {
		if flag[1] != "" {
			words = append(words, flag[:]...)
		}
	}
	return line(words...)
}

// kubectl names the resource with its group, because other operators have a Cluster and a Machine too.
func (o Options) kubectl(verb string, object kube.Object, args ...string) string {
	return o.command(object.Namespace, append([]string{"kubectl", verb, object.Kind().Resource() + "/" + object.Name}, args...)...)
}

func (o Options) patch(object kube.Object, patch kube.Patch, args ...string) string {
	return o.kubectl("patch", object, append(args, "--type=merge")...) + " -p " + jsonWord(patch)
}

func (o Options) hostCommand(verb string, h *objects.Host) string {
	namespace := h.Namespace
	if verb == "rescan" { // the cluster file has it
		namespace = ""
	}
	return o.command(namespace, "controlctl", "host", verb, strconv.FormatInt(h.ServerID, 10))
}

// ask stands for a value that only the operator knows. In a fix it becomes a shell variable, and
// the shell runs nothing while that is unset.
func ask(variable string) string { return "\x00" + variable + "\x00" }

var (
	askedNumber = regexp.MustCompile(`("serverID":)"(\\u0000[A-Z_0-9]+\\u0000)"`)
	asked       = regexp.MustCompile(`\\u0000(SERVER_ID|NEW_WWN\d*)\\u0000`)
)

func jsonWord(document kube.Patch) string {
	data, _ := json.Marshal(document) // it holds only strings, numbers and lists of them
	return asked.ReplaceAllString(text.ShellQuote(askedNumber.ReplaceAllString(string(data), "$1$2")), `'"$${$1:?}"'`)
}

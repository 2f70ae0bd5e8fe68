package doctor

import (
	"encoding/json"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/capi/objects"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/kube"
	"github.com/storagectl/storagectl/internal/input"
	"github.com/storagectl/storagectl/internal/text"
)

// line joins words into a shell command.
func line(words ...string) string { return text.ShellJoin(words) }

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

func (o Options) hostCommand(verb string, h *objects.Host, flags ...string) string {
	namespace := h.Namespace
	if verb == "rescan" { // the cluster file has it
		namespace = ""
	}
	words := []string{"controlctl", "host", verb, strconv.FormatInt(h.ServerID, 10)}
	return o.command(namespace, append(words, flags...)...)
}

// ask stands for a value that only the operator knows. In a fix it becomes a shell variable, and
// the shell runs nothing while that is unset.
func ask(variable string) string { return "\x00" + variable + "\x00" }

// numbered names the variable for the value at index i: NEW_WWN, NEW_WWN2 and so on.
func numbered(variable string, i int) string {
	if i == 0 {
		return variable
	}
	return variable + strconv.Itoa(i+1)
}

var (
	asked = regexp.MustCompile(`\\u0000(SERVER_ID\d*|NEW_WWN\d*|API_HOST|HOST_SELECTOR)\\u0000`)
	// askedJSON finds the values that are not strings.
	askedJSON = regexp.MustCompile(`"(\\u0000(?:SERVER_ID\d*|HOST_SELECTOR)\\u0000)"`)
)

// operation is one step of a JSON patch.
type operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

func pointer(path ...string) string { return "/" + strings.Join(path, "/") }

func (o Options) jsonPatch(object kube.Object, operations ...operation) string {
	return o.kubectl("patch", object, "--type=json") + " -p " + jsonWord(operations)
}

func jsonWord[T kube.Patch | []operation](document T) string {
	data, _ := json.Marshal(document) // it holds only what JSON can
	return asked.ReplaceAllString(text.ShellQuote(askedJSON.ReplaceAllString(string(data), "$1")), `'"$${$1:?}"'`)
}

// fields returns a copy of a mapping that can be edited and printed. It is empty for anything else.
func fields(n *yaml.Node) kube.Patch {
	copied := kube.Patch{}
	for key, value := range input.Entries(n) {
		var plain any
		if value.Kind == yaml.MappingNode {
			copied[key.Value] = fields(value)
		} else if value.Decode(&plain) == nil {
			copied[key.Value] = plain
		}
	}
	return copied
}

// overlay merges changes into base, which it returns.
func overlay(base, changes kube.Patch) kube.Patch {
	for key, value := range changes {
		below, wasMapping := base[key].(kube.Patch)
		above, isMapping := value.(kube.Patch)
		if wasMapping && isMapping {
			value = overlay(below, above)
		}
		base[key] = value
	}
	return base
}

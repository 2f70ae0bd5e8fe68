package doctor

import (
	"regexp"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/kube"
)

var (
	controllerImage = regexp.MustCompile(`cluster-api-controller[\w-]*:(v\d[\w.+-]*)`)
	caphImage       = regexp.MustCompile(`\b(?:caph|cluster-api-provider-hetzner)[\w-]*:(v\d[\w.+-]*)`)
)

// controller returns the release and the arguments of the first container with such an image, or nil.
func controller(deployments []kube.Object, image *regexp.Regexp) (*version.Version, []string) {
	for _, o := range deployments {
		var doc struct {
			Spec struct {
				Template struct {
					Spec struct {
						Containers []struct {
							Image string   `json:"image"`
							Args  []string `json:"args"`
						} `json:"containers"`
					} `json:"spec"`
				} `json:"template"`
			} `json:"spec"`
		}
		_ = kube.Decode(o, &doc) // what cannot be read names no version
		for _, c := range doc.Spec.Template.Spec.Containers {
			tag := image.FindStringSubmatch(c.Image)
			if tag == nil {
				continue
			}
			release, err := version.Parse(tag[1])
			if err == nil {
				return release, c.Args
			}
		}
	}
	return nil, nil
}

func readsHardwareOnce(deployments []kube.Object) bool {
	release, _ := controller(deployments, caphImage)
	return release != nil && release.LessThan(version.MustParseGeneric("1.1.8"))
}

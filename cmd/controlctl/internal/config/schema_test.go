package config_test

import (
	"bytes"
	"encoding"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"sigs.k8s.io/yaml"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/test/tier"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func compile(t *testing.T) *jsonschema.Schema {
	t.Helper()
	compiler := jsonschema.NewCompiler()
	if err := compiler.AddResource("schema.json", must(jsonschema.UnmarshalJSON(bytes.NewReader(must(config.Schema()))))); err != nil {
		t.Fatal(err)
	}
	return must(compiler.Compile("schema.json"))
}

func validate(schema *jsonschema.Schema, text string) error {
	return schema.Validate(must(jsonschema.UnmarshalJSON(bytes.NewReader(must(yaml.YAMLToJSON([]byte(text)))))))
}

func resolve(s *jsonschema.Schema) *jsonschema.Schema {
	switch {
	case s.Ref != nil:
		return resolve(s.Ref)
	case len(s.AllOf) == 1:
		return resolve(s.AllOf[0])
	}
	return s
}

// walk visits each field of the file beside its schema, and fails where either has a key that the other lacks.
func walk(t *testing.T, path []string, typ reflect.Type, s *jsonschema.Schema, visit func([]string, *jsonschema.Schema)) {
	s = resolve(s)
	switch {
	case reflect.PointerTo(typ).Implements(reflect.TypeFor[encoding.TextUnmarshaler]()):
	case typ.String() == "*yaml.Node": // a chart's values
	case typ.Kind() == reflect.Pointer:
		walk(t, path, typ.Elem(), s, visit)
	case typ.Kind() == reflect.Slice:
		walk(t, append(slices.Clone(path), "[]"), typ.Elem(), s.Items.(*jsonschema.Schema), visit)
	case typ.Kind() == reflect.Struct:
		rest := maps.Clone(s.Properties)
		for _, f := range reflect.VisibleFields(typ) {
			key := f.Tag.Get("json")
			field := append(slices.Clone(path), key)
			if key == "" || key == "-" || slices.Contains([]string{"controlPlane.hypershift", "controlPlane.availabilityGroup"}, strings.Join(field, ".")) {
				continue
			}
			if delete(rest, key); s.Properties[key] == nil {
				t.Errorf("examples/cluster.schema.json lacks %v", field)
				continue
			}
			visit(field, resolve(s.Properties[key]))
			walk(t, field, f.Type, s.Properties[key], visit)
		}
		if len(rest) > 0 {
			t.Errorf("the schema has %v in %v, and the file has not", slices.Sorted(maps.Keys(rest)), path)
		}
	}
}

func TestSchemaAndManualHaveEveryField(t *testing.T) {
	manual := string(must(os.ReadFile(filepath.Join(tier.Root(t), "docs", "cluster-file.md"))))
	walk(t, nil, reflect.TypeFor[config.Cluster](), compile(t), func(field []string, _ *jsonschema.Schema) {
		if key := field[len(field)-1]; !regexp.MustCompile("[`.]" + key + "[`.[]").MatchString(manual) {
			t.Errorf("docs/cluster-file.md lacks %v", field)
		}
	})
}

func TestSchemaOffersTheValuesThatAreRead(t *testing.T) {
	walk(t, nil, reflect.TypeFor[config.Cluster](), compile(t), func(field []string, s *jsonschema.Schema) {
		if s.Enum == nil {
			return
		}
		doc := "something-else"
		for _, key := range slices.Backward(field[1:]) {
			if key == "[]" {
				doc = "[" + doc + "]"
			} else {
				doc = "{" + key + ": " + doc + "}"
			}
		}
		provider := ""
		if slices.Contains(field, "dataDisks") {
			provider = onAzure
		}
		_, err := config.Parse("c.yaml", []byte(file(provider+field[0]+": "+doc)))
		want := "want one of " + strings.ReplaceAll(strings.Trim(fmt.Sprint(s.Enum.Values), "[]"), " ", ", ") + ", found"
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%v: got %v, want %s", field, err, want)
		}
	})
}

func TestExamplesPassReaderAndSchema(t *testing.T) {
	schema := compile(t)
	files := map[string]string{}
	setting := regexp.MustCompile(`(?m)^( *)# ([a-z]\w*: |- \{)`)
	for _, name := range config.Examples() {
		files[name] = string(must(config.Example(name, "Yes")))
		files[name+", uncommented"] = setting.ReplaceAllString(files[name], "$1$2")
	}
	for _, page := range must(filepath.Glob(filepath.Join(tier.Root(t), "docs", "*.md"))) {
		for i, block := range regexp.MustCompile("(?s)```yaml\n(apiVersion: storagectl/v1\nkind: Cluster\n.*?)```").FindAllSubmatch(must(os.ReadFile(page)), -1) {
			files[fmt.Sprint(page, i)] = string(block[1])
		}
	}
	for name, text := range files {
		if c := parse(t, text); len(c.Warnings) > 0 {
			t.Errorf("%s: %v", name, c.Warnings)
		}
		if err := validate(schema, text); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestSchemaRejectsMistakes(t *testing.T) {
	schema := compile(t)
	for _, changes := range []string{"wokers: []", "azure: {region: eastus}", "storage: {osSize: big}", worker("servers: [1]"), worker("lables: {}")} {
		if validate(schema, file(changes)) == nil {
			t.Errorf("the schema accepts %s", changes)
		}
	}
}

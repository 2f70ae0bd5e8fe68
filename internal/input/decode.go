package input

import (
	"cmp"
	"encoding"
	"errors"
	"fmt"
	"maps"
	"math/big"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/internal/text"
)

// Problem is one mistake in a document.
type Problem struct {
	Line    int
	Field   string // such as workers[1].count
	Message string
}

// Where gives the problem's place in the file that messages call name.
func (p Problem) Where(name string) string {
	return strings.TrimSuffix(fmt.Sprintf("%s:%d: %s", name, p.Line, p.Field), ": ")
}

// Problems is every mistake in a document.
type Problems []Problem

// Err returns one error that lists the problems by line, or nil. name is what it calls the file.
func (ps Problems) Err(name string) error {
	if len(ps) == 0 {
		return nil
	}
	const most = 50
	ps = slices.SortedStableFunc(slices.Values(ps), func(a, b Problem) int { return a.Line - b.Line })
	var errs []error
	for _, p := range ps[:min(len(ps), most)] {
		errs = append(errs, fault.Inputf("%s: %s", p.Where(name), p.Message))
	}
	if len(ps) > most {
		errs = append(errs, fault.Inputf("%s: and %d more", name, len(ps)-most))
	}
	return errors.Join(errs...)
}

// Decode fills out from n by its json tags, and ignores unknown keys.
//
// The type of a field decides how a scalar is read: a string gets the text as written, so an unquoted
// 0x5000c500 or 1.30 survives, and a number or boolean may be quoted. A field of type *yaml.Node gets
// the node itself, and an [encoding.TextUnmarshaler] the scalar's text.
func Decode[T any](n *yaml.Node, out *T) Problems { return DecodeWith(nil, n, out) }

// DecodeStrict is [Decode] for files that people write: an unknown key is a problem.
func DecodeStrict[T any](n *yaml.Node, out *T) Problems { return decode(n, out, new(Types), true) }

// Types caches the fields of the structs that [DecodeWith] has seen. It is safe for concurrent use.
type Types struct{ fields sync.Map }

// DecodeWith is [Decode] for many small documents, where reflection would be half of the work. types may be nil.
func DecodeWith[T any](types *Types, n *yaml.Node, out *T) Problems {
	if types == nil {
		types = new(Types)
	}
	return decode(n, out, types, false)
}

func decode[T any](n *yaml.Node, out *T, types *Types, strict bool) Problems {
	d := decoder{strict: strict, types: types}
	d.value(n, reflect.ValueOf(out).Elem(), "")
	return d.problems
}

type decoder struct {
	strict   bool
	types    *Types
	problems Problems
	line     int // the latest one known, for a shared node, which has none
}

func (d *decoder) problem(n *yaml.Node, path, message string) {
	p := Problem{Line: cmp.Or(n.Line, d.line), Field: strings.TrimPrefix(path, "."), Message: message}
	d.problems = append(d.problems, p)
}

func (d *decoder) is(kind yaml.Kind, n *yaml.Node, path string) bool {
	if n.Kind != kind {
		names := map[yaml.Kind]string{
			yaml.ScalarNode: "a single value", yaml.SequenceNode: "a list", yaml.MappingNode: "keys with values",
		}
		d.problem(n, path, fmt.Sprintf("want %s, found %s", names[kind], names[n.Kind]))
	}
	return n.Kind == kind
}

func (d *decoder) value(n *yaml.Node, v reflect.Value, path string) {
	if IsNull(n) {
		return
	}
	d.line = cmp.Or(n.Line, d.line)
	if v.Type() == reflect.TypeFor[*yaml.Node]() {
		v.Set(reflect.ValueOf(n))
		return
	}
	if u, ok := reflect.TypeAssert[encoding.TextUnmarshaler](v.Addr()); ok {
		if d.is(yaml.ScalarNode, n, path) {
			if err := unmarshal(u, n.Value); err != nil {
				d.problem(n, path, err.Error())
			}
		}
		return
	}
	switch v.Kind() {
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		d.value(n, v.Elem(), path)
	case reflect.Slice:
		if d.is(yaml.SequenceNode, n, path) {
			v.Set(reflect.MakeSlice(v.Type(), len(n.Content), len(n.Content)))
			for i, item := range n.Content {
				d.value(item, v.Index(i), path+"["+strconv.Itoa(i)+"]")
			}
		}
	case reflect.Struct, reflect.Map:
		if d.is(yaml.MappingNode, n, path) {
			d.mapping(n, v, path)
		}
	default:
		if d.is(yaml.ScalarNode, n, path) {
			if err := setScalar(v, n.Value); err != nil {
				d.problem(n, path, err.Error())
			}
		}
	}
}

func (d *decoder) mapping(n *yaml.Node, v reflect.Value, path string) {
	if v.Kind() == reflect.Map {
		v.Set(reflect.MakeMap(v.Type()))
	}
	seen := map[string]int{}
	for key, value := range Entries(n) {
		if line, twice := seen[key.Value]; twice {
			d.problem(key, path+"."+key.Value, fmt.Sprintf("already given on line %d; keep one", cmp.Or(line, n.Line)))
			continue
		}
		if v.Kind() == reflect.Map {
			seen[key.Value] = key.Line
			item := reflect.New(v.Type().Elem()).Elem()
			d.value(value, item, path+"."+key.Value)
			v.SetMapIndex(reflect.ValueOf(key.Value).Convert(v.Type().Key()), item)
			continue
		}
		fields := d.types.fieldsOf(v.Type())
		if index, known := fields[key.Value]; known {
			seen[key.Value] = key.Line
			d.value(value, v.FieldByIndex(index), path+"."+key.Value)
		} else if d.strict {
			d.problem(key, path+"."+key.Value, unknownKey(key.Value, slices.Sorted(maps.Keys(fields))))
		}
	}
}

func unmarshal(u encoding.TextUnmarshaler, written string) error {
	if _, isTime := u.(*time.Time); !isTime {
		return u.UnmarshalText([]byte(written))
	}
	// A dump that went through a Python script has a space in place of the T, as YAML allows.
	if u.UnmarshalText([]byte(strings.Replace(written, " ", "T", 1))) != nil {
		return fmt.Errorf("want a time such as 2026-01-31T12:00:00Z, found %q", written)
	}
	return nil
}

func unknownKey(key string, known []string) string {
	if near := text.Nearest(key, known); near != "" {
		return fmt.Sprintf("unknown key; did you mean %q?", near)
	}
	return "unknown key; the keys here are " + strings.Join(known, ", ")
}

func (ts *Types) fieldsOf(t reflect.Type) map[string][]int {
	if known, ok := ts.fields.Load(t); ok {
		return known.(map[string][]int)
	}
	fields := map[string][]int{}
	for _, f := range reflect.VisibleFields(t) {
		if name, _, _ := strings.Cut(f.Tag.Get("json"), ","); name != "" && name != "-" {
			fields[name] = f.Index
		}
	}
	ts.fields.Store(t, fields)
	return fields
}

var number = regexp.MustCompile(`^[+-]?\d{1,40}(\.\d{0,40})?([eE][+-]?\d{1,2})?$`)

func setScalar(v reflect.Value, written string) error {
	s := strings.TrimSpace(written)
	switch {
	case v.Kind() == reflect.String:
		v.SetString(written)
		return nil
	case v.Kind() == reflect.Bool:
		b, err := parseBool(s)
		v.SetBool(b)
		return err
	case !number.MatchString(s):
		return fmt.Errorf("want a number, found %q", written)
	}
	// Exact, because a tool such as jq may have turned 512110190592 into 5.12110190592e+11.
	r, _ := new(big.Rat).SetString(s)
	switch n := r.Num(); {
	case v.CanFloat():
		f, _ := r.Float64()
		v.SetFloat(f)
	case !r.IsInt():
		return fmt.Errorf("want a whole number, found %q", written)
	case v.CanInt() && n.IsInt64() && !v.OverflowInt(n.Int64()):
		v.SetInt(n.Int64())
	case v.CanUint() && n.IsUint64() && !v.OverflowUint(n.Uint64()):
		v.SetUint(n.Uint64())
	default:
		return fmt.Errorf("%s is out of range", s)
	}
	return nil
}

func parseBool(s string) (bool, error) {
	switch strings.ToLower(s) {
	case "true", "yes", "on", "1":
		return true, nil
	case "false", "no", "off", "0":
		return false, nil
	}
	return false, fmt.Errorf("want true or false, found %q", s)
}

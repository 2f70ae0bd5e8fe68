// Package input reads the JSON and YAML files that people bring, however they were saved.
//
// [Load] gives a file's documents as YAML nodes, and [Decode] fills a struct from one. Every reader
// of user files goes through here, so all of them accept the same forms and share one set of limits.
package input

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/storagectl/storagectl/internal/fault"
)

// Limits on one file. A dump of 10,000 hosts is within them.
const (
	MaxBytes = 128 << 20
	MaxDepth = 100
	// MaxItems bounds one list, and MaxLines both the lines and the commas of a file. A value takes some
	// 200 bytes of memory, however few it has in the file.
	MaxItems = 250_000
	MaxLines = 8_000_000
	// MaxAliasNodes and MaxAliasBytes bound what YAML aliases may add to a file.
	MaxAliasNodes = 1_000_000
	MaxAliasBytes = 16 << 20
)

// Name is what messages call the file at path.
func Name(path string) string {
	if path == "-" {
		return "standard input"
	}
	return path
}

// Load reads the documents in the file at path, or in stdin for "-".
func Load(path string, stdin io.Reader) ([]*yaml.Node, error) {
	data, err := Read(path, stdin)
	if err != nil {
		return nil, err
	}
	return Parse(Name(path), data)
}

// Read returns the bytes of the file at path, or of stdin for "-".
func Read(path string, stdin io.Reader) ([]byte, error) {
	r := stdin
	if path != "-" || stdin == nil {
		f, err := os.Open(path)
		if err != nil {
			return nil, unreadable(path, err)
		}
		defer f.Close()
		if info, err := f.Stat(); err == nil && info.Size() > MaxBytes {
			return nil, tooLarge(path)
		}
		r = f
	}
	data, err := io.ReadAll(io.LimitReader(r, MaxBytes+1))
	if err != nil {
		return nil, unreadable(path, err)
	}
	if len(data) > MaxBytes {
		return nil, tooLarge(path)
	}
	return data, nil
}

func unreadable(path string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	failure := fault.Inputf("cannot read %s: %w", Name(path), err)
	if path == "-" {
		return failure.Hintf("pipe the file in, or give its path")
	}
	return failure.Hintf("check the path and its permissions")
}

func tooLarge(path string) error {
	return fault.Inputf("%s is larger than the limit of %d MiB", Name(path), MaxBytes>>20).
		Hintf("check that it is the right file")
}

// Text returns data as UTF-8 with LF line ends and no byte-order mark.
func Text(name string, data []byte) ([]byte, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, fault.Inputf("%s: %w", name, err).Hintf("save it as UTF-8")
	}
	if bytes.IndexByte(data, 0) >= 0 {
		return nil, fault.Inputf("%s is not a text file, or is UTF-16 without a byte-order mark", name).
			Hintf("give a JSON or YAML file, saved as UTF-8")
	}
	// The last pair is for files that were joined with cat.
	for _, pair := range [][2]string{{"\r\r\n", "\n"}, {"\r\n", "\n"}, {"\r", "\n"}, {"\n\ufeff", "\n"}} {
		if bytes.Contains(data, []byte(pair[0])) { // saves a copy
			data = bytes.ReplaceAll(data, []byte(pair[0]), []byte(pair[1]))
		}
	}
	if utf8.Valid(data) {
		return data, nil
	}
	number := 1
	for line := range bytes.Lines(data) {
		if !utf8.Valid(line) {
			break
		}
		number++
	}
	return nil, fault.Inputf("%s:%d: the text is neither UTF-8 nor UTF-16", name, number).Hintf("save it as UTF-8")
}

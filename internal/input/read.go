// Package input reads the JSON and YAML files that people bring, however they were saved.
//
// [Load] gives a file's documents as YAML nodes, and [Decode] fills a struct from one. Every reader
// of user files goes through here, so all of them forgive the same things and share one set of limits.
package input

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"regexp"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"

	"github.com/storagectl/storagectl/internal/fault"
)

// Limits on one file. A dump of 1,000 hosts is about a tenth of each.
const (
	MaxBytes = 128 << 20
	MaxDepth = 100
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
	if order, ok := utf16Order(data); ok {
		decoded, err := unicode.UTF16(order, unicode.UseBOM).NewDecoder().Bytes(data)
		if err != nil {
			return nil, fault.Inputf("%s: broken UTF-16: %w", name, err).Hintf("save it as UTF-8")
		}
		data = decoded
	}
	const bom = "\ufeff"
	data = bytes.TrimPrefix(data, []byte(bom))
	if bytes.IndexByte(data, 0) >= 0 {
		return nil, fault.Inputf("%s is not a text file", name).Hintf("give a JSON or YAML file")
	}
	if bytes.IndexByte(data, '\r') >= 0 {
		data = lineEnd.ReplaceAll(data, []byte("\n"))
	}
	if bytes.Contains(data, []byte("\n"+bom)) { // files joined with cat
		data = bytes.ReplaceAll(data, []byte("\n"+bom), []byte("\n"))
	}
	if !utf8.Valid(data) {
		line := 1
		for l := range bytes.Lines(data) {
			if !utf8.Valid(l) {
				break
			}
			line++
		}
		return nil, fault.Inputf("%s:%d: the text is neither UTF-8 nor UTF-16", name, line).Hintf("save it as UTF-8")
	}
	return data, nil
}

var lineEnd = regexp.MustCompile(`\r+\n|\r`)

func utf16Order(data []byte) (unicode.Endianness, bool) {
	switch {
	case len(data) < 2:
		return unicode.LittleEndian, false
	case data[0] == 0xff && data[1] == 0xfe, data[0] != 0 && data[1] == 0:
		return unicode.LittleEndian, true
	case data[0] == 0xfe && data[1] == 0xff, data[0] == 0 && data[1] != 0:
		return unicode.BigEndian, true
	}
	return unicode.LittleEndian, false
}

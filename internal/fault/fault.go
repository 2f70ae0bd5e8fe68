// Package fault gives an error its exit code and its hints.
//
// A message names the object and the cause; a hint names the next step, and never leads with the
// destructive way out.
package fault

import (
	"errors"
	"fmt"
	"slices"
)

// Code is a process exit code.
type Code int

// The exit codes of both programs.
const (
	Done     Code = 0
	Failed   Code = 1
	BadInput Code = 2
	Refused  Code = 3 // also: not healthy
)

// Error is an error with an exit code and hints.
type Error struct {
	code  Code // Done leaves the choice to the wrapped error
	err   error
	hints []string
}

// Failf reports work that went wrong.
func Failf(format string, args ...any) *Error {
	return &Error{code: Failed, err: fmt.Errorf(format, args...)}
}

// Inputf reports a bad flag or file.
func Inputf(format string, args ...any) *Error {
	return &Error{code: BadInput, err: fmt.Errorf(format, args...)}
}

// Refusef reports work that was not started because it is unsafe, or a result that is not healthy.
func Refusef(format string, args ...any) *Error {
	return &Error{code: Refused, err: fmt.Errorf(format, args...)}
}

// Wrap lets hints be added to err, and keeps its exit code.
func Wrap(err error) *Error { return &Error{err: err} }

// Hintf adds a next step.
func (e *Error) Hintf(format string, args ...any) *Error {
	e.hints = append(e.hints, fmt.Sprintf(format, args...))
	return e
}

func (e *Error) Error() string { return e.err.Error() }

func (e *Error) Unwrap() error { return e.err }

// CodeOf returns the outermost exit code in err, and Failed where it has none.
func CodeOf(err error) Code {
	if err == nil {
		return Done
	}
	for _, e := range within(err) {
		if e.code != Done {
			return e.code
		}
	}
	return Failed
}

// HintsOf returns each hint in err once, outermost first.
func HintsOf(err error) []string {
	var hints []string
	for _, e := range within(err) {
		for _, hint := range e.hints {
			if !slices.Contains(hints, hint) {
				hints = append(hints, hint)
			}
		}
	}
	return hints
}

func within(err error) []*Error {
	var found []*Error
	switch e := err.(type) { //nolint:errorlint // this walks the tree one level at a time
	case nil:
		return nil
	case *Error:
		found = append(found, e)
	case interface{ Unwrap() []error }:
		for _, inner := range e.Unwrap() {
			found = append(found, within(inner)...)
		}
	}
	return append(found, within(errors.Unwrap(err))...)
}

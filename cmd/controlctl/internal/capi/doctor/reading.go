package doctor

import (
	"regexp"
	"slices"
	"strings"
)

// reading is what the message of a permanent error says about the disks.
type reading int

// The readings, worst first.
const (
	failingNow reading = iota
	failedOverall
	absent // the check did not find a hinted disk
	slow
	unreadable // smartctl got no answer
	inThePast
	informational
	unfinished  // the check itself did not finish
	unexplained // there is no message
	notADisk
)

var (
	// WHEN_FAILED is only a column's heading.
	failingNowPattern = regexp.MustCompile(`(?i)FAILING_NOW`)
	failedPattern     = regexp.MustCompile(`result: (?:FAILED|UNKNOWN)|SMART Health Status: (?:[^O]|O[^K])`)
	absentPattern     = regexp.MustCompile(`is not a WWN of this machine|Failed to find device for WWN`)
	slowPattern       = regexp.MustCompile(`(?i)[KM]i?B/s|too slow|low disk performance`)
	unreadablePattern = regexp.MustCompile(`(?i)open device.*failed|unable to detect device type|unknown USB bridge|` +
		`read (?:SMART|NVMe|device identity).*failed|mandatory SMART command failed|` +
		`SMART (?:support is: +)?(?:unavailable|disabled)`)
	pastPattern = regexp.MustCompile(`(?i)In_the_past`)

	// goodSpeed is what the check prints for every disk, and for each that reads fast enough.
	goodSpeed    = regexp.MustCompile(`threshold: \d+ MiB/s\)|OK: \S+ \([^)]*\): read bandwidth \d+ MiB/s`)
	checkPattern = regexp.MustCompile(`(?i)check.?disk|read bandwidth|marginal attributes|(?-i:\bSMART\b)`)
	// The check prints what smartctl said only when it has run to its end.
	begunPattern   = regexp.MustCompile(`CheckDisk for \[`)
	verdictPattern = regexp.MustCompile(`check-disk failed|\(/dev/\w+\): `)
)

// matching returns the lines of a message that have the pattern.
func matching(message string, pattern *regexp.Regexp) []string {
	lines := strings.Split(strings.ReplaceAll(message, `\n`, "\n"), "\n")
	return slices.DeleteFunc(lines, func(l string) bool { return !pattern.MatchString(goodSpeed.ReplaceAllString(l, "")) })
}

// read returns the worst reading in a message, and the lines that give it.
func read(message string) (reading, []string) {
	ofCheck := checkPattern.MatchString(message)
	patterns := []*regexp.Regexp{
		failingNowPattern, failedPattern, absentPattern, slowPattern, unreadablePattern, pastPattern,
	}
	for r, pattern := range patterns {
		lines := matching(message, pattern)
		if len(lines) > 0 && (ofCheck || pattern != slowPattern) { // a download prints speeds too
			return reading(r), lines
		}
	}
	verdict := matching(message, verdictPattern)
	switch {
	case len(verdict) > 0 && ofCheck:
		return informational, verdict
	case begunPattern.MatchString(message):
		return unfinished, []string{message}
	case ofCheck:
		return informational, []string{message}
	case strings.TrimSpace(message) == "":
		return unexplained, nil
	}
	return notADisk, []string{message}
}

// excerpt puts lines on one, and keeps them short.
func excerpt(lines []string) string {
	const most = 400
	s := []rune(strings.Join(strings.Fields(strings.Join(lines, "; ")), " "))
	if len(s) > most {
		s = append(s[:most], '…')
	}
	return `"` + string(s) + `"`
}

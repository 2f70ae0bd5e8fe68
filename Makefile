export CGO_ENABLED := 0

# TIERS names the slow test tiers to run as well: vm, kube, cluster, prometheus, dist, or all.
TIERS ?=
# The slowest packages come first, so that the others fill the cores beside them.
PKGS ?= ./test/cluster ./test/node ./test/metal ./test/upgrade ./...
VERSION ?= $(shell git describe --tags --match 'v*' --dirty 2>/dev/null)
LDFLAGS = -s -w -X github.com/storagectl/storagectl/internal/buildinfo.version=$(VERSION)
TOOLS = $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/storagectl/tools/bin

.PHONY: build test test-all deps lint soak bench demo dist clean test-binaries

build:
	go build -ldflags '$(LDFLAGS)' -o bin/ ./cmd/...

test-binaries:
	go build -ldflags '-s -w' -o bin/test/ ./cmd/...

test: test-binaries
	STORAGECTL_PREBUILT=1 STORAGECTL_TIERS=$(TIERS) go run ./test/cmd/runtests -count=1 -timeout=40m $(PKGS)

test-all: deps
	$(MAKE) test TIERS=all

deps:
	test/deps.sh

lint:
	go build ./...
	go vet -tags soak ./...
	PATH="$(TOOLS):$$PATH" golangci-lint run ./...

# The stories that are too slow for CI.
soak: test-binaries
	STORAGECTL_PREBUILT=1 STORAGECTL_TIERS=all go test -tags soak -p 1 -count=1 -v -run '^TestSoak' -timeout=90m ./test/...

bench: test-binaries
	STORAGECTL_PREBUILT=1 STORAGECTL_TIERS=all go test -p 1 -run '^$$' -bench . -timeout=60m $(PKGS)

demo: build
	go run ./test/cmd/demo bin

dist:
	rm -rf dist
	VERSION=$(VERSION) packaging/dist.sh

clean:
	rm -rf bin dist

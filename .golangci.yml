version: "2"
run:
  timeout: 20m
  build-tags: [soak]
  allow-serial-runners: true
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - forbidigo
    - gochecknoglobals
    - gochecknoinits
    - gocognit
    - misspell
    - nilerr
    - noctx
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usetesting
  settings:
    errcheck:
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln, (*os.File).Close, (io.Closer).Close, (net.Conn).Close, (net.Listener).Close,
        (io/fs.File).Close, (*net/http.Server).Close, (*golang.org/x/crypto/ssh.Session).Close, (*go.etcd.io/etcd/client/v3.Client).Close]
    forbidigo:
      forbid:
        - {pattern: '^(os\.Exit|log\.Fatal.*)$', msg: only main exits}
    gocognit:
      min-complexity: 30
    nolintlint:
      require-explanation: true
      require-specific: true
    depguard:
      rules:
        shipped:
          files: ["!$test", "!**/test/**"]
          deny:
            - {pkg: github.com/storagectl/storagectl/test, desc: test code never ships}
  exclusions:
    rules:
      - {path: '(^|/)main(_test)?\.go$', linters: [forbidigo]}
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/storagectl/storagectl]

package doctor_test

import (
	"strings"
	"time"
)

// A testCase changes a healthy cluster. With no want, it is a near case that must raise nothing.
type testCase struct {
	name   string
	change func(*world)
	// want is "severity code Kind/name", and says is what the message must hold.
	want string
	says []string
}

func checkDiskMessage(wwn string, lines ...string) string {
	prefix := wwn + " (/dev/sda): "
	return checkOutput(wwn, "OK: "+wwn+" (/dev/sda, HDD): read bandwidth 171 MiB/s\ncheck-disk failed!\n"+prefix+
		"ID# ATTRIBUTE_NAME FLAG VALUE WORST THRESH TYPE UPDATED WHEN_FAILED RAW_VALUE\n"+
		prefix+strings.Join(lines, "\n"+prefix))
}

// checkOutput has the form of CAPH's message, with what its script prints for any disk.
func checkOutput(wwn, ending string) string {
	return "CheckDisk failed (permanent error): CheckDisk for [" + wwn + "] failed: Checking WWN=" + wwn +
		" device=sda\n" +
		"Running fio sequential read check on /dev/sda (HDD, threshold: 19 MiB/s)...\n" + ending +
		"\n. . Process exited with status 1 (set annotation \"" + ignoreCheckDisk + "\" on hbmh to skip)"
}

// checked has the check of a worker end thus, with DISK for its first disk.
func checked(ending string) func(*world) {
	return func(w *world) {
		h := w.Hosts[3]
		h.block(checkOutput(h.Hints[0], strings.ReplaceAll(ending, "DISK", h.Hints[0])))
	}
}

const (
	failingLine = "  5 Reallocated_Sector_Ct 0x0033 003 003 010 Pre-fail Always FAILING_NOW 3917"
	pastLine    = "190 Airflow_Temperature_Cel 0x0022 066 043 045 Old_age Always In_the_past 34"
	failedLine  = "SMART overall-health self-assessment test result: FAILED!"
	noticeLine  = "Warning: This result is based on an Attribute check."
)

func blocked(i int, lines ...string) func(*world) {
	return func(w *world) { w.Hosts[i].block(checkDiskMessage(w.Hosts[i].Hints[0], lines...)) }
}

func surgeCases() []testCase {
	const masters, workers = "error surge-deadlock KubeadmControlPlane/shop-masters", "error surge-deadlock MachineDeployment/shop-data"
	surging := func(more func(*world)) func(*world) {
		return func(w *world) { w.Masters.Rolling = "maxSurge: 1"; more(w) }
	}
	const few = "error too-few-hosts MachineDeployment/shop-data"
	short := func(n int, more func(*world)) func(*world) {
		return func(w *world) { w.Workers.Replicas += n; w.Workers.addMachine(); more(w) }
	}
	oneMaster := func(w *world) {
		w.Masters.Rolling, w.Masters.Replicas, w.Masters.Machines = "", 1, w.Masters.Machines[:1]
		w.Hosts[1].Labels, w.Hosts[2].Labels = map[string]string{}, map[string]string{}
	}
	unclaimed := func(w *world) {
		w.Masters.Machines, w.Workers.Machines = nil, nil
		for _, h := range w.Hosts {
			h.Consumer, h.State = "", ""
		}
	}
	return []testCase{
		{"masters surge by default", func(w *world) { w.Masters.Rolling = "" }, masters, []string{"maxSurge 1", "3 matching hosts"}},
		{"masters surge onto a spare", surging(func(w *world) { w.addHost(w.Masters) }), "", nil},
		{"the spare is another group's", surging(func(w *world) { w.addHost(w.Workers) }), masters, nil},
		{"the spare is in maintenance", surging(func(w *world) { w.addHost(w.Masters).Maintenance = true }), masters, []string{"1 in maintenance mode"}},
		{"the spare has no RAID hints", surging(func(w *world) { h := w.addHost(w.Masters); h.Hints = h.Hints[:1] }), masters, []string{"swraid"}},
		{"the surge has taken the spare", surging(func(w *world) { w.addNode(w.Masters) }), "", nil},
		{"a fourth master waits", surging(func(w *world) { w.Masters.addMachine() }), masters, []string{"shop-masters-m3 already waits"}},
		{"a fourth master is left over", func(w *world) { w.Masters.addMachine() }, masters, []string{"left over"}},
		{"the free hosts are all needed", surging(unclaimed), masters, nil},
		{"another group needs the free hosts", surging(func(w *world) { unclaimed(w); w.Masters.Selector = "{}" }), masters, nil},
		{"one master", oneMaster, masters, []string{"maxSurge: 0 is not allowed"}},
		{"one master and a spare", func(w *world) { oneMaster(w); w.addHost(w.Masters) }, "", nil},
		{"cloud masters surge", surging(func(w *world) {
			w.Masters.Cloud, w.Masters.StartupSeconds, w.SANs, w.Hosts = true, "", nil, w.Hosts[3:]
		}), "", nil},
		{"workers surge by default", func(w *world) { w.Workers.Rolling = "" }, workers, nil},
		{"workers surge by a percentage", func(w *world) { w.Workers.Rolling = "maxSurge: 10%, maxUnavailable: 10%" }, workers, nil},
		{"workers surge but may be unavailable", func(w *world) { w.Workers.Rolling = "maxSurge: 1, maxUnavailable: 1" },
			"warning surge-deadlock MachineDeployment/shop-data", nil},
		{"workers roll on delete", func(w *world) { w.Workers.Strategy, w.Workers.Rolling = "OnDelete", "" }, "", nil},
		{"more workers than hosts", short(1, func(*world) {}), few, []string{"lacks 1 host", "shop-data-m2 waits"}},
		{"two hosts short", short(2, func(*world) {}), few, []string{"lacks 2 hosts", "SERVER_ID, SERVER_ID2"}},
		{"a host short before any machine waits", func(w *world) { w.Workers.Replicas++ }, few, nil},
		{"the missing host is in maintenance", short(1, func(w *world) { w.addHost(w.Workers).Maintenance = true }),
			few, []string{"ends the maintenance"}},
		{"the missing host is blocked", short(1, func(w *world) {
			h := w.addHost(w.Workers)
			blocked(5, pastLine)(w)
			h.State = ""
		}), "error check-disk HetznerBareMetalHost/host-1005", nil},
		{"the missing host is leaving another group", short(1, func(w *world) {
			w.addNode(w.Masters)
			w.Hosts[5].Labels["pool"] = w.Workers.Name
		}), "", nil},
		{"a worker waits for its predecessor's host", func(w *world) { w.Workers.Machines[0].Phase = "Deleting"; w.Workers.addMachine() }, "", nil},
	}
}

func healthCases() []testCase {
	const timeout, loop = "error startup-timeout MachineHealthCheck/", "error remediation-loop "
	retried := func(n int, more func(*world)) func(*world) {
		return func(w *world) { w.Retries = n; w.Masters.Machines[2].installing(); more(w) }
	}
	marked := func(names ...string) func(*world) {
		return func(w *world) { w.Workers.Machines[1].installing(); w.MarkedUnhealthy = names }
	}
	drained := func(after time.Duration) func(*world) {
		return func(w *world) { marked("shop-data-a", "shop-data-b", "shop-data-c")(w); w.Drained = w.Now.Add(after) }
	}
	return []testCase{
		{"timeout unset", func(w *world) { w.Masters.StartupSeconds = "" }, timeout + "shop-masters", []string{"10 minutes"}},
		{"timeout just short", func(w *world) { w.Workers.StartupSeconds = "1740" }, timeout + "shop-data", []string{"29 minutes"}},
		{"timeout of 30 minutes, and none", func(w *world) { w.Workers.StartupSeconds, w.Masters.StartupSeconds = "1800", "0" }, "", nil},
		{"a third master in a row", retried(2, func(*world) {}), loop + "KubeadmControlPlane/shop-masters", []string{"3 in a row"}},
		{"a machine knows of the retries", retried(0, func(w *world) {
			w.Masters.Machines[2].Annotations["controlplane.cluster.x-k8s.io/remediation-for"] = `{"machine":"gone","retryCount":4}`
		}), loop + "KubeadmControlPlane/shop-masters", []string{"5 in a row"}},
		{"a rollout takes a master that once took five tries", func(w *world) {
			m := w.Masters.Machines[2]
			m.Phase, m.Annotations["controlplane.cluster.x-k8s.io/remediation-for"] = "Deleting", `{"retryCount":4}`
		}, "", nil},
		{"a remediation takes it", func(w *world) {
			m := w.Masters.Machines[2]
			m.Phase, m.Annotations["controlplane.cluster.x-k8s.io/remediation-for"] = "Deleting", `{"retryCount":4}`
			m.Remediated = true
		}, loop + "KubeadmControlPlane/shop-masters", []string{"5 in a row"}},
		{"one retry", retried(1, func(*world) {}), "", nil},
		{"retries at their cap", retried(2, func(w *world) { w.MaxRetry = 2 }), "", nil},
		{"retries of last month", retried(2, func(w *world) { w.Remediated = w.Now.Add(-30 * 24 * time.Hour) }), "", nil},
		{"retries that ended well", func(w *world) { w.Retries = 5 }, "", nil},
		{"three workers given up", marked("shop-data-a", "shop-data-b", "shop-data-c"), loop + "MachineDeployment/shop-data", nil},
		{"three workers given up and then drained", drained(time.Second), loop + "MachineDeployment/shop-data", nil},
		{"three workers marked at the end of a rollout", drained(-time.Minute), "", nil},
		{"three workers marked within the second of their drain", drained(0), "", nil},
		{"two workers and a master given up", marked("shop-data-a", "shop-data-b", "shop-masters-c"), "", nil},
		{"workers fail before they join", func(w *world) {
			for _, m := range w.Workers.Machines {
				m.installing().Unhealthy = true
			}
		}, loop + "MachineDeployment/shop-data", []string{"before they ever joined"}},
	}
}

func nameCases() []testCase {
	const sans, names = "error endpoint-not-in-sans KubeadmControlPlane/shop-masters", "warning unstable-hostname Cluster/shop"
	const bind = "ip addr add 203.0.113.9/32 dev eth0"
	return []testCase{
		{"no certSANs", func(w *world) { w.SANs = nil }, "warning endpoint-not-in-sans KubeadmControlPlane/shop-masters",
			[]string{"lacks api.example.com", "kubeadm adds this name itself", "adds no SAN", "regenerated"}},
		{"no certSANs, and a failover IP", func(w *world) { w.SANs, w.Command = nil, bind }, sans,
			[]string{"and 203.0.113.9"}},
		{"no endpoint and no balancer", func(w *world) { w.Endpoint, w.Masters.Machines, w.Workers.Machines = "", nil, nil },
			"error no-endpoint HetznerCluster/shop-infra", []string{"Set API_HOST"}},
		{"a wildcard in capitals", func(w *world) { w.SANs = []string{"*.EXAMPLE.com"} }, "", nil},
		{"failover IP bound by a command", func(w *world) { w.Command = bind }, sans, []string{"lacks 203.0.113.9,"}},
		{"failover IP bound by netplan", func(w *world) {
			w.Command = "cat >/etc/netplan/60.yaml <<E\nnetwork:\n  ethernets:\n    eth0:\n      addresses:\n      - 203.0.113.9/32\nE"
		}, sans, []string{"lacks 203.0.113.9,"}},
		{"failover IP in certSANs", func(w *world) { w.Command, w.SANs = bind, append(w.SANs, "203.0.113.9") }, "", nil},
		{"a private address is bound", func(w *world) { w.Command = "ip addr add 10.0.1.2/24 dev eth0.4000" }, "", nil},
		{"hostnames follow the Machines", func(w *world) { w.Annotations = map[string]string{} }, names, []string{"shop-masters, shop-data"}},
		{"constant hostnames turned off", func(w *world) { w.Annotations[constantHostname] = "false" }, names, nil},
		{"constant hostnames on the machines", func(w *world) {
			w.Annotations, w.Workers.Annotations, w.Masters.Cloud, w.Hosts = map[string]string{}, w.Annotations, true, w.Hosts[3:]
		}, "", nil},
	}
}

func hostCases() []testCase {
	const master, worker = " HetznerBareMetalHost/host-1000", " HetznerBareMetalHost/host-1003"
	annotate := func(name, value string) func(*world) { return func(w *world) { w.Hosts[3].Annotations[name] = value } }
	rejected := func(w *world) *host {
		h := w.Hosts[3]
		h.fail("registering", "registration error", 1, `missing storage device for root device hint "`+h.Hints[0]+`"`)
		return h
	}
	judged := func(w *world) {
		annotate(ignoreCheckDisk, "true")(w)
		annotate("storagectl/ignore-check-disk-for", strings.Join(w.Hosts[3].Hints, " "))(w)
	}
	return []testCase{
		{"failing now", blocked(3, pastLine, failingLine), "error check-disk" + worker, []string{"FAILING_NOW", "swap the disk", "NEW_WWN"}},
		{"failed overall", blocked(3, failedLine), "error check-disk" + worker, []string{"swap the disk"}},
		{"in the past on a worker", blocked(3, pastLine), "error check-disk" + worker, []string{"In_the_past", "fine for a worker"}},
		{"in the past on a master", blocked(0, pastLine), "error check-disk" + master, []string{"would run etcd"}},
		{"informational", blocked(3, noticeLine), "error check-disk" + worker, []string{"informational"}},
		{"a slow read", checked("FAIL: DISK (/dev/sda, HDD): read bandwidth 3 MiB/s is below threshold 19 MiB/s"),
			"error check-disk" + worker, []string{"3 MiB/s", "measure again"}},
		{"a sound SAS disk", blocked(3, "SMART Health Status: OK"), "error check-disk" + worker, []string{"informational"}},
		{"no health data", blocked(3, "Smartctl open device: /dev/sda failed: No such device"),
			"error check-disk" + worker, []string{"no health data"}},
		{"a disk has gone", checked("DISK is not a WWN of this machine"), "error check-disk" + worker,
			[]string{"has disappeared", "Set NEW_WWN"}},
		{"the check broke off", checked("ERROR: Could not parse fio output for /dev/sda"), "error check-disk" + worker,
			[]string{"stopped before"}},
		{"a failed download", func(w *world) { w.Hosts[3].block("fetched 2 MB at 3 MB/s: bad sum") },
			"error permanent-error" + worker, nil},
		{"another permanent error", func(w *world) { w.Hosts[3].block("found Linux on /dev/sdc") }, "error permanent-error" + worker, []string{"/dev/sdc"}},
		{"ignored and installed", annotate(ignoreCheckDisk, "true"), "warning stale-ignore-check-disk" + worker, nil},
		{"ignored and still installing", func(w *world) { annotate(ignoreCheckDisk, "true")(w); w.Hosts[3].State = "image-installing" }, "", nil},
		{"ignore set to false", func(w *world) { annotate(ignoreCheckDisk, "false")(w); w.Hosts[3].State = "image-installing" },
			"warning stale-ignore-check-disk" + worker, []string{"only whether the annotation exists"}},
		{"ignored for disks that were judged", judged, "", nil},
		{"ignored for a disk that is gone", func(w *world) { judged(w); w.Hosts[3].Hints[0], w.Hosts[3].Disks[0] = "0x5001", "0x5001" },
			"warning stale-ignore-check-disk" + worker, []string{"other disks"}},
		{"wipe armed", annotate(wipeDisk, "all"), "error wipe-armed" + worker, []string{"every disk"}},
		{"wipe of nothing", annotate(wipeDisk, " "), "", nil},
		{"CAPH misses a hinted disk", func(w *world) { rejected(w).Disks[0] = "0x5002" }, "error hint-drift" + worker,
			[]string{"only disks that fit"}},
		{"CAPH misses a hinted disk among others",
			func(w *world) { h := rejected(w); h.Disks = append(h.Disks[1:], "0x5002", "0x5003") },
			"error hint-drift" + worker, []string{"Set NEW_WWN"}},
		{"hints that are newer than CAPH's list", func(w *world) { w.Hosts[3].Hints[0] = "0x5002" },
			"warning hint-drift" + worker, []string{"reads the disks again"}},
		{"new hints, and disks that are alike",
			func(w *world) { h := w.Hosts[3]; h.Hints[0], h.Disks = "0x5002", append(h.Disks, "0x5003") },
			"warning hint-drift" + worker, nil},
		{"a hint in capitals", func(w *world) {
			h := w.Hosts[3]
			h.Hints[0], h.Disks = strings.ToUpper(h.Hints[0]), append(h.Disks, "0x5003")
		},
			"error hint-drift" + worker, []string{"only disks that fit"}},
		{"more disks than hints, and none known", func(w *world) { w.Hosts[3].Disks, w.Hosts[4].Disks = append(w.Hosts[3].Disks, "0x5003"), nil }, "", nil},
	}
}

func stuckCases() []testCase {
	const stuck = "error host-stuck HetznerBareMetalHost/host-1003"
	failing := func(state, errorType string, count int, message string) func(*world) {
		return func(w *world) {
			w.Workers.Machines[0].installing()
			w.Hosts[3].fail(state, errorType, count, message)
		}
	}
	cases := []testCase{
		{"no hints", func(w *world) {
			failing("registering", "registration error", 3, "no root device hints specified")(w)
			w.Hosts[3].Hints = nil
		}, stuck, []string{"Set NEW_WWN and NEW_WWN2", "The server has 0x5000c5000001003a"}},
		{"a fatal error", failing("ensure-provisioned", "fatal error", 1, "cloud init returned status error"),
			stuck, []string{"ensure-provisioned", "cloud init returned", "replaces its Machine"}},
		{"a fatal error that is being cleared",
			failing("deprovisioning", "fatal error", 1, "cloud init returned status error"), "", nil},
		{"a running node is given up", func(w *world) {
			w.Hosts[3].fail("provisioned", "fatal error", 1, "Rebooting timed out after: 5m")
		}, stuck, []string{"controlctl host reset 1003", "given up on its Machine"}},
		{"a running node's key was changed", func(w *world) {
			w.Hosts[3].fail("provisioned", "registration error", 9, "secret has been modified")
		}, stuck, []string{"clears the error"}},
		{"an error on a host at rest", func(w *world) {
			w.addHost(w.Workers).fail("", "ssh reboot triggered", 1, "reboot via ssh")
		}, "error host-stuck HetznerBareMetalHost/host-1005", []string{"clears the error"}},
	}
	reboots := []string{"ssh reboot triggered", "software reboot triggered", "hardware reboot triggered",
		"connection refused error of SSH command"}
	for _, errorType := range append([]string{"registration error", "preparation error", "provisioning error"},
		reboots...) {
		cases = append(cases,
			testCase{errorType + " 41 times", failing("registering", errorType, 41, "it went wrong"),
				stuck, []string{"phase registering", errorType, "41 times", "it went wrong"}},
			testCase{errorType + " once", failing("registering", errorType, 1, "it went wrong"), "", nil})
	}
	rebooted := func(ago time.Duration) func(*world) {
		return func(w *world) {
			failing("registering", reboots[2], 1, "reboot into rescue")(w)
			w.Hosts[3].Rebooted = w.Now.Add(-ago)
		}
	}
	return append(cases, testCase{"a slow reboot", rebooted(9 * time.Minute), "", nil},
		testCase{"a reboot without end", rebooted(time.Hour), stuck, []string{"controlctl host reset 1003"}})
}

func selectorCases() []testCase {
	const masters = "error surge-deadlock KubeadmControlPlane/shop-masters"
	const invalid = "error invalid-selector HetznerBareMetalMachineTemplate/shop-data"
	// The masters have 32 cores and no spare label, and the one free host has the labels given.
	spare := func(term string, labels ...string) func(*world) {
		return func(w *world) {
			w.Masters.Rolling, w.Masters.Selector = "maxSurge: 1",
				"{matchLabels: {pool: shop-masters}, matchExpressions: ["+term+"]}"
			for _, h := range w.Hosts {
				h.Labels["cores"] = "32"
			}
			h := w.addHost(w.Masters)
			for _, label := range labels {
				key, value, _ := strings.Cut(label, "=")
				h.Labels[key] = value
			}
		}
	}
	var cases []testCase
	for _, c := range []struct{ term, selected, passedOver string }{
		{`{key: cores, operator: gt, values: ["16"]}`, "cores=17", "cores=16"},
		{`{key: cores, operator: Gt, values: ["16"]}`, "cores=64", "cores=many"},
		{`{key: cores, operator: lt, values: ["64"]}`, "cores=8", "other=8"},
		{`{key: cores, operator: "==", values: ["32"]}`, "cores=32", "cores=8"},
		{`{key: cores, operator: "!=", values: ["8"]}`, "other=8", "cores=8"},
		{`{key: cores, operator: NotIn, values: ["8"]}`, "cores=9", "cores=8"},
		{`{key: cores, operator: Exists, values: []}`, "cores=8", "other=8"},
		{`{key: spare, operator: "!", values: []}`, "cores=8", "spare=no"},
	} {
		cases = append(cases, testCase{c.term + " selects " + c.selected, spare(c.term, c.selected), "", nil},
			testCase{c.term + " passes over " + c.passedOver, spare(c.term, c.passedOver), masters, nil})
	}
	refused := func(term string) func(*world) {
		return func(w *world) {
			w.Workers.Selector = "{matchLabels: {pool: shop-data}, matchExpressions: [" + term + "]}"
		}
	}
	return append(cases,
		testCase{"DoesNotExist", refused("{key: pool2, operator: DoesNotExist, values: []}"), invalid,
			[]string{"webhook refuses", `as "!"`}},
		testCase{"gt with a word", refused("{key: cores, operator: gt, values: [many]}"), invalid,
			[]string{"Set HOST_SELECTOR"}},
		testCase{"a new host must lie between two numbers", func(w *world) {
			refused(`{key: cores, operator: gt, values: ["16"]}, {key: cores, operator: lt, values: ["64"]}`)(w)
			w.Hosts[3].Labels["cores"], w.Hosts[4].Labels["cores"], w.Workers.Replicas = "32", "32", 3
		}, "error too-few-hosts MachineDeployment/shop-data", nil},
		testCase{"the masters skip the disk check", func(w *world) { w.Masters.SkipCheckDisk = true },
			"warning skip-check-disk HetznerBareMetalMachineTemplate/shop-masters", []string{"dying disks", "re-images"}},
	)
}

# Builds flannel's programs into $LAB/bin, and copies its chart from its module.
cd "$HERE/../programs/flannel"
go build -ldflags='-s -w' -o "$LAB/bin/flanneld" .
go build -ldflags='-s -w' -o "$LAB/bin/install-conf" github.com/flannel-io/flannel/cmd/install_conf
rm -rf "$LAB/flannel-chart"
module=$(go list -m -f '{{.Dir}}' github.com/flannel-io/flannel)
cp -r --no-preserve=mode "$module/chart/kube-flannel" "$LAB/flannel-chart"

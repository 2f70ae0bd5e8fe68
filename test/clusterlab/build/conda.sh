# Fetches Kubernetes into $LAB/kubernetes/vVERSION, and CoreDNS into $LAB/coredns.
for version in $VERSIONS; do
  prefix=$LAB/kubernetes/v$version
  rm -rf "$prefix"
  micromamba create -y -q -p "$prefix" -c conda-forge "kubernetes-server=$version" "kubernetes-client=$version"
done
rm -rf "$LAB/coredns"
micromamba create -y -q -p "$LAB/coredns" -c conda-forge coredns=1.8.4

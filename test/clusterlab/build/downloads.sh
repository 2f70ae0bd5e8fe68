# Writes $LAB/downloads, a folder for each site that nodes download from, and the certificate that serves them.
# The packages are real ones in a signed repository, but hold only links to the programs that every node can see.
rm -rf "$LAB/downloads"
mkdir -p "$LAB/downloads/work"
cd "$LAB/downloads/work"
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 3650 -subj /CN=lab \
  -addext subjectAltName=DNS:pkgs.k8s.io,DNS:github.com -keyout ../tls.key -out ../tls.crt
GNUPGHOME=$(mktemp -d)
export GNUPGHOME
trap 'gpgconf --kill all; rm -rf "$GNUPGHOME"' EXIT
gpg --batch --passphrase '' --quick-generate-key lab@example.com ed25519 sign never

repository() { mkdir -p "../pkgs.k8s.io/core:/stable:/v$1/deb" && realpath "../pkgs.k8s.io/core:/stable:/v$1/deb"; }
# Only the newest minor's copy of the key is of use.
gpg --armor --export >"$(repository 1.37)/Release.key"

for version in $VERSIONS; do
  folder=$(repository "${version%.*}")
  for program in kubeadm kubelet kubectl; do
    rm -rf package && mkdir -p package/{DEBIAN,usr/bin}
    ln -s "/opt/kubernetes/v$version/bin/$program" package/usr/bin/
    printf '%s\n' "Package: $program" "Version: $version-1.1" "Architecture: amd64" "Maintainer: lab@example.com" \
      "Description: $program" >package/DEBIAN/control
    file=$folder/${program}_$version.deb
    dpkg-deb --root-owner-group --build package "$file"
    printf '%s\n' "$(cat package/DEBIAN/control)" "Filename: ${file##*/}" "Size: $(stat -c %s "$file")" \
      "SHA256: $(sha256sum <"$file" | cut -c-64)" "" >>"$folder/Packages"
  done
  printf '%s\n' "Date: $(date -Ru)" SHA256: \
    " $(sha256sum <"$folder/Packages" | cut -c-64) $(stat -c %s "$folder/Packages") Packages" |
    gpg --clearsign >"$folder/InRelease"

  # Kubernetes' image of etcd lacks etcdutl, which comes in etcd's own release.
  etcd=v$("$LAB/kubernetes/v$version/bin/kubeadm" config images list --kubernetes-version "v$version" |
    sed -n 's,.*/etcd:\([0-9.]*\).*,\1,p')
  name=etcd-$etcd-linux-amd64 folder=../github.com/etcd-io/etcd/releases/download/$etcd
  mkdir -p "$name" "$folder"
  ln -f "$LAB/bin/etcd" "$name/etcdutl"
  tar -c "$name" | gzip -1 >"$folder/$name.tar.gz"
  (cd "$folder" && sha256sum "$name.tar.gz" >SHA256SUMS)
done
rm -r "$LAB/downloads/work"

# Builds etcd into $LAB/bin.
go -C "$HERE/../programs/etcd" build -ldflags='-s -w' -o "$LAB/bin/etcd" .

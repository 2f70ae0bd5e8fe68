# Builds the stand-ins that run on nodes into $LAB/bin.
go -C "$HERE/../programs" build -ldflags='-s -w' -o "$LAB/bin/" ./cni ./hetzner

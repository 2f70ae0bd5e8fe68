// Etcd is the real server. conda-forge's build is too old for the flags that kubeadm passes.
package main

import (
	"os"

	"go.etcd.io/etcd/server/v3/etcdmain"
)

func main() { etcdmain.Main(os.Args) }

# Becomes the first process of a node. It starts in new mount, process, host name and IPC namespaces, in the node's
# folder, with $LAB, $NAME, $VERSION, $NETNS, $CGROUPS and $BINDS.
# It writes to descriptor 3 once it has left this machine's files.
set -eu
if [ "${1-}" != inside ]; then
  for group in $CGROUPS; do echo $$ >"$group/cgroup.procs"; done
  exec nsenter --net="$NETNS" unshare --cgroup bash -c "$BASH_EXECUTION_STRING" boot inside
fi

dir=$PWD
hostname "$NAME"
mkdir -p upper work root kubelet etcd sysctl
[ -d containerd ] || cp -a "$LAB/images/template" containerd
mount -t overlay overlay -o "lowerdir=$LAB/system:$LAB/rootfs,upperdir=$dir/upper,workdir=$dir/work" root
cd root
for program in kubeadm kubelet kubectl; do
  [ -L "usr/bin/$program" ] || ln -s "/opt/kubernetes/$VERSION/bin/$program" usr/bin/
done
# containerd's overlays cannot lie on an overlay.
for folder in containerd kubelet etcd; do mount --bind "$dir/$folder" "var/lib/$folder"; done
for folder in images kubernetes; do mount --bind -o ro "$LAB/$folder" "opt/$folder"; done
for bind in $BINDS; do mkdir -p "${bind#*:}" && mount --bind "${bind%:*}" "${bind#*:}"; done

# A node may change its own network settings and no others. The kubelet wants these six, so it is shown them.
mount -t proc proc proc
mount --bind proc/sys proc/sys
mount --bind proc/sys/net proc/sys/net
mount -o remount,bind,ro proc/sys
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
  kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
  key=${setting%=*}
  echo "${setting#*=}" >"$dir/sysctl/${key//\//_}"
  mount --bind "$dir/sysctl/${key//\//_}" "proc/sys/$key"
done
[ ! -e proc/sysrq-trigger ] || mount --bind /dev/null proc/sysrq-trigger
if [ -e proc/swaps ]; then
  head -n 1 proc/swaps >"$dir/swaps"
  mount --bind "$dir/swaps" proc/swaps
fi

mount -t sysfs -o ro sysfs sys
mount -t tmpfs -o mode=755 tmpfs sys/fs/cgroup
for group in $CGROUPS; do
  hierarchy=${group#/sys/fs/cgroup/} && hierarchy=${hierarchy%%/*}
  case $hierarchy in unified) continue ;; systemd) options=none,name=systemd ;; *) options=$hierarchy ;; esac
  mkdir "sys/fs/cgroup/$hierarchy"
  mount -t cgroup -o "$options" cgroup "sys/fs/cgroup/$hierarchy"
done

# No block device is visible. systemd's generators would block on a FIFO for kmsg.
mount -t tmpfs -o mode=755 tmpfs dev
mkdir dev/pts dev/shm
touch dev/{null,zero,full,random,urandom,tty,kmsg,console}
for device in null zero full random urandom tty; do mount --bind "/dev/$device" "dev/$device"; done
mount -t devpts -o newinstance,ptmxmode=666 devpts dev/pts
ln -s pts/ptmx dev/ptmx
mount -t tmpfs -o mode=755 tmpfs run

mkdir -p old
pivot_root . old
hash -r
umount -l /old
mount --make-rshared /
echo >&3
exec setpriv --bounding-set=-sys_module,-sys_time,-sys_rawio env -i container=lab /lib/systemd/systemd 3>&-

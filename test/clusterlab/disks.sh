# The installer's disks in the cluster lab. They are image files, which the lab lays out when the server reboots.
# The new system is a layer over the nodes' image.
server=/srv/server

is_drive() { grep -q "name: ${1#/dev/}\$" $server/disks/machine.yaml; }

lay_out() {
  echo "$name" >>$server/installs
  while [ -e $server/hold ]; do sleep 0.1; done
  rm -rf $server/new
  mkdir -p $server/new/{upper,work}
  mount -t overlay overlay -o "lowerdir=/srv/system:/srv/rootfs,upperdir=$server/new/upper,workdir=$server/new/work" "$root"
  mount --rbind /dev "$root/dev"
  mount --make-rslave "$root/dev"
  mount --bind /proc "$root/proc"
  : >"$root/etc/hosts"
  [ ! -e $server/break-post-install ] || rm "$root/etc/ssh/sshd_config" "$root/usr/bin/tar"
}

finish() {
  umount -l "$root"
  echo "$name $group_mib ${drives[*]}" >$server/new/layout
}

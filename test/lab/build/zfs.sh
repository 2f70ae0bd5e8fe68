# Builds the OpenZFS modules for the guest's kernel into $LAB/zfs-modules/KERNEL.
R=$LAB/zfsroot
rm -rf "$R" "$LAB/zfs-modules"
mmdebstrap --variant=apt --components=main,contrib \
  --include=linux-headers-amd64,gcc,make,libc6-dev,libelf-dev,kmod,file \
  --customize-hook='chroot "$1" sh -c "cd /tmp && apt-get download zfs-dkms && dpkg-deb -x zfs-dkms*.deb /opt/z"' \
  "$SUITE" "$R" $MIRROR
K=$(ls "$R/lib/modules")
chroot "$R" sh -ec "cd /opt/z/usr/src/zfs-*
  ./configure --disable-dependency-tracking --with-config=kernel --with-linux=/lib/modules/$K/source --with-linux-obj=/lib/modules/$K/build
  make -j$(nproc) -C module CONFIG_DEBUG_INFO_BTF_MODULES="
mkdir -p "$LAB/zfs-modules/$K"
find "$R"/opt/z/usr/src/zfs-*/module -name '*.ko' -exec cp {} "$LAB/zfs-modules/$K/" \;
strip -g "$LAB/zfs-modules/$K"/*.ko
rm -rf "$R"

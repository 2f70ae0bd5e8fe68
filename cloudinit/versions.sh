# KUBERNETES and CONTAINERD come from the machine's own template, since old and new machines share this script.
minor=$(cut -d. -f2 <<<"${KUBERNETES:?}")
KEY_MINOR=1.$((minor > NEWEST_MINOR ? minor : NEWEST_MINOR))
ANY_CONTAINERD=false
[ -n "${CONTAINERD-}" ] || ANY_CONTAINERD=true CONTAINERD=$USUAL_CONTAINERD
# An image that has containerd started without the drop-ins that cloud-init wrote.
systemctl daemon-reload

#!/busybox sh
# The first process of the emulated machine. It mounts the host's folders, runs /job, and switches off.
set -e
/busybox mkdir -p /bin /dev /root
/busybox --install -s /bin
trap 'poweroff -f' EXIT
for module in /modules/*; do
    [ ! -e "$module" ] || insmod "$module"
done

# Mounts the folder that has the tag $1 at $2.
share() {
    mkdir -p "$2"
    mount -t 9p -o "trans=virtio,version=9p2000.L,msize=512000,cache=${3:-loose}" "$1" "$2"
}
mount -t devtmpfs devices /dev
share root /root
mount -t proc proc /root/proc
mount -t sysfs sys /root/sys
mount -t cgroup2 cgroup /root/sys/fs/cgroup
mount -t devtmpfs devices /root/dev
mkdir -p /root/dev/shm /root/dev/pts /root/mnt
mount -t tmpfs shm /root/dev/shm
mount -t devpts pts /root/dev/pts
ln -s /proc/self/fd /root/dev/fd
mount -t tmpfs tmp /root/tmp
while read -r tag caching folder; do
    share "$tag" "/root$folder" "$caching"
done </shares
ip link set lo up
hostname emulated
cp /job /cc /root/tmp
cp /cc /root/tmp/c++
# Under chroot, the kernel would give other paths for a container's files, and refuse user namespaces.
exec switch_root /root /bin/bash -c 'bash /tmp/job; busybox poweroff -f'

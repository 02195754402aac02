#!/busybox sh
# The guest's first process. Its root is the host's, read-only, under Debian's packages and a layer in memory.
set -e
/busybox mkdir -p /bin /host /packages /memory /new /sys
/busybox --install -s /bin
for module in /modules/*; do insmod "$module"; done
share() { mount -t 9p -o "trans=virtio,version=9p2000.L,msize=512000,$3" "$1" "$2"; }
share host /host ro,cache=loose
share packages /packages ro,cache=loose
mount -t tmpfs none /memory
mkdir /memory/upper /memory/work /shared
mount -t overlay -o lowerdir=/packages:/host,upperdir=/memory/upper,workdir=/memory/work none /new
mount -t proc none /new/proc
mount -t sysfs none /new/sys
mount -t devtmpfs none /new/dev
mount -t cgroup2 none /new/sys/fs/cgroup
mount -t tracefs none /new/sys/kernel/tracing
mount -t tmpfs none /new/run
mkdir -p /new/dev/shm /new/run/guest
mount -t tmpfs none /new/dev/shm
ln -s /proc/self/fd /new/dev/fd
share shared /new/run/guest cache=none
mount --bind /new/run/guest "/new$(cat /new/run/guest/.guest/folder)"
exec switch_root /new /bin/sh /run/guest/.guest/serve.sh

# shellcheck shell=sh
# prepare FOLDER IMAGE HYPERVISOR [LABEL]...: formats each guest's scratch disk.
cd "$1" || exit
# This goes on if its controller is killed, and `release` must wait for it.
exec 9<.
flock 9
[ -e morpho-cluster ]
image=$2 hypervisor=$3
shift 3
# The group that shares the folder may remove the cluster.
if [ -g . ]; then umask 002; fi

if [ "$hypervisor" = lxc ] && ! mountpoint -q root; then
    mkdir -p root
    mount -o loop,ro "$image/root.img" root
fi
while [ $# -gt 0 ]; do
    # Nothing on it outlives the guest, so it needs no journal. Discarding would free the space.
    mkfs.ext4 -q -m 0 -b 4096 -i 65536 -O ^has_journal,^resize_inode,sparse_super2 \
        -E nodiscard,lazy_itable_init,num_backup_sb=0 "$1/scratch.img"
    if [ "$hypervisor" = lxc ]; then
        mkdir "$1/scratch"
        mount -o loop,noatime,noinit_itable,nobarrier "$1/scratch.img" "$1/scratch"
        # As for a virtual machine, spills must reach the disk and not the host's page cache.
        losetup --direct-io=on "$(findmnt -n -o SOURCE "$PWD/$1/scratch")"
        ln -s scratch/console.log "$1/console.log"
    else
        : >"$1/console.log"
    fi
    shift
done

#!/bin/bash
# cloud-image FOLDER: makes a disk with what Debian's "genericcloud" image boots: its kernel and
# initrd, systemd, cloud-init, netplan and sshd. The kernel lies beside it, which saves it a boot loader.
set -euo pipefail
mkdir -p "$1"
cd "$1"
[[ ! -e disk.img ]] || exit 0
rm -rf root
mmdebstrap --quiet --variant=important \
    --include=linux-image-cloud-amd64,systemd-sysv,udev,dbus,cloud-init,netplan.io,openssh-server,sudo \
    bookworm root
rm -f root/etc/ssh/ssh_host_* root/etc/machine-id
echo "/dev/vda / ext4 defaults 0 1" >root/etc/fstab
cp root/boot/vmlinuz-* kernel
cp root/boot/initrd.img-* initrd
mke2fs -q -t ext4 -d root partial.img 2G
mv partial.img disk.img
rm -rf root

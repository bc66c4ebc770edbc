#!/bin/bash
# virt-install IMAGE KEY ADDRESS...: starts a guest at each address, all at once. Runs on a lab's host.
set -euo pipefail
image=$1 key=$(cat "$2.pub")
shift 2
install_one() {
    mkdir -p "/run/morpho/theirs/$1"
    cd "/run/morpho/theirs/$1"
    printf '#cloud-config\ndisable_root: false\nssh_authorized_keys: ["%s"]\n' "$key" >user-data
    echo "instance-id: $1" >meta-data
    echo "{version: 2, ethernets: {eth0: {addresses: [$1/16]}}}" >network-config
    # `--cloud-init` would put this on a SATA drive, for which the cloud kernel has no driver.
    xorrisofs -quiet -J -r -V cidata -o seed.iso user-data meta-data network-config 2>/dev/null
    virt-install --quiet --connect qemu:///system --virt-type qemu --name "theirs-$1" --memory 1024 --vcpus 1 \
        --cpu Nehalem --osinfo debian11 --import --graphics none --noautoconsole \
        --disk "path=$PWD/disk.qcow2,size=2,backing_store=$image/disk.img,backing_format=raw" \
        --network bridge=morpho0,driver.name=qemu \
        --boot "kernel=$image/kernel,initrd=$image/initrd,kernel_args=root=/dev/vda console=ttyS0 quiet net.ifnames=0" \
        --disk "path=$PWD/seed.iso,bus=virtio,format=raw,readonly=on"
}
started=()
for address; do
    install_one "$address" &
    started+=($!)
done
for process in "${started[@]}"; do wait "$process"; done

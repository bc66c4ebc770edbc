#!/bin/bash
# build-deb.sh BINARY FOLDER: writes FOLDER/morpho-orch_VERSION_ARCHITECTURE.deb, and prints its path.
set -euo pipefail
umask 022
binary=$(realpath "$1") out=$(realpath -m "$2")
project=$(realpath "$(dirname "$0")/..")
version=$("$binary" --version | cut -d' ' -f2) architecture=$(dpkg --print-architecture)

work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
cd "$work"
root=debian/morpho-orch share=debian/morpho-orch/usr/share
install -D --strip "$binary" $root/usr/bin/morpho-orch

"$binary" man-pages $share/man/man1 >/dev/null
for completion in bash:bash-completion/completions/morpho-orch zsh:zsh/vendor-completions/_morpho-orch \
    fish:fish/vendor_completions.d/morpho-orch.fish; do
    "$binary" completions "${completion%%:*}" | install -D -m 644 /dev/stdin "$share/${completion#*:}"
done
install -D -m 644 -t $share/morpho-orch "$project"/testbed/*.{toml,json}
install -D -m 644 -t $share/morpho-orch/experiments "$project"/testbed/experiments/*
install -D -m 644 -t $share/morpho-orch/scenarios "$project"/testbed/scenarios/*
install -D -m 644 -t $share/doc/morpho-orch/docs "$project"/docs/*.md
install -m 644 -t $share/doc/morpho-orch "$project"/{README,CHANGELOG}.md
install -m 644 "$project/scripts/copyright" $share/doc/morpho-orch/copyright
install -D -m 644 -t $root/usr/lib/systemd/system "$project/scripts/morpho-orch.service"
echo 'u morpho-orch - "Job queue of morpho-orch" /var/lib/morpho-orch /bin/sh' |
    install -D -m 644 /dev/stdin $root/usr/lib/sysusers.d/morpho-orch.conf
gzip -9n $share/man/man1/*

mkdir -p $root/DEBIAN "$out"
touch debian/control
libraries=$(dpkg-shlibdeps -O $root/usr/bin/morpho-orch)
cat >$root/DEBIAN/control <<END
Package: morpho-orch
Version: $version
Architecture: $architecture
Maintainer: ${DEB_MAINTAINER:-The morpho-orch project}
Section: admin
Priority: optional
Installed-Size: $(du -sk $root | cut -f1)
Depends: ${libraries#*=}, openssh-client
Recommends: ansible-core
Suggests: libvirt-daemon-system, libvirt-daemon-driver-lxc, qemu-system-x86, openssh-server, iproute2, e2fsprogs, nftables, socat, nbdkit, libnbd-bin, fuse3, mmdebstrap, maven, zip
Description: run Hadoop in short-lived VMs on the hosts that hold the data
 For each job, morpho-orch reads where the blocks of its input lie in HDFS,
 starts libvirt guests on those hosts, runs MapReduce in them, and removes them.
 .
 The suggested packages are for emulating a testbed on one machine.
END
package=$out/morpho-orch_${version}_$architecture.deb
dpkg-deb --root-owner-group --build $root "$package" >&2
echo "$package"

#!/bin/bash
# Builds the guest image: build.sh WORK OUT [TARBALL]. Runs as root, in namespaces of its own.
# Standard output names each step, and everything else goes to standard error.
set -euo pipefail
umask 022
exec 3>&1 1>&2
step() { echo "$1" >&3; }

recipe=$(dirname "$(realpath "$0")")
work=$1
out=$2
tarball=${3:-}
root=$work/root
hadoop=$root/opt/hadoop

install_debian() {
    step "installing Debian and a JRE"
    # The kernel is only unpacked: installing it would build Debian's slow general initrd.
    # shellcheck disable=SC2016 # mmdebstrap expands the hook's variables.
    KERNEL_DIR=$work/kernel mmdebstrap --variant=essential --architectures=amd64 \
        --include=openjdk-17-jre-headless,openssh-server,busybox-static,lz4,mount,procps \
        --dpkgopt='path-exclude=/usr/share/man/*/*' \
        --dpkgopt='path-exclude=/usr/share/locale/*' \
        --dpkgopt='path-exclude=/usr/share/doc/*' \
        --dpkgopt='path-include=/usr/share/doc/*/copyright' \
        --essential-hook='mkdir -p "$1/usr/share/man/man1"' \
        --customize-hook='set -e
            export APT_CONFIG="$MMDEBSTRAP_APT_CONFIG"
            mkdir "$KERNEL_DIR" && cd "$KERNEL_DIR"
            apt-get -o APT::Sandbox::User=root download \
                "$(apt-cache depends linux-image-cloud-amd64 | sed -n "s/.*Depends: //p")"
            dpkg-deb -x ./*.deb .' \
        bookworm "$root"
}

configure_guest() {
    install -m 755 "$recipe/guest/init" "$root/sbin/morpho-init"
    install -m 755 "$recipe/guest/hadoop" "$root/usr/local/bin/hadoop"
    install -m 644 "$recipe/guest/sshd_config" "$root/etc/ssh/sshd_config"
    chroot "$root" /usr/sbin/useradd --uid 10000 --no-create-home --home-dir /scratch/hadoop hadoop
    # Nothing of the build machine, and no key, may stay in an image.
    rm -f "$root"/etc/ssh/ssh_host_* "$root"/etc/{resolv.conf,hostname,machine-id}
    sed -i 's/^hosts:.*/hosts: files/' "$root/etc/nsswitch.conf"
    ln -sf /run/morpho/hosts "$root/etc/hosts"
    # The root is read-only, so every mount point must exist. libvirt's LXC driver needs .oldroot.
    mkdir "$root/scratch" "$root/.oldroot"
    touch "$root/seed.tar"
}

fetch_hadoop() {
    step "fetching Hadoop"
    mvn --batch-mode --quiet --file "$recipe/pom.xml" validate -Dout="$work/hadoop"
}

# Lays Apache's binary tarball out as Maven's jars are.
unpack_hadoop() {
    step "unpacking Hadoop"
    local apache=$work/apache to=$work/hadoop
    local share=$apache/share/hadoop
    mkdir -p "$apache" "$to"/{lib,web}
    tar -xf "$tarball" -C "$apache" --strip-components=1 --no-same-owner --exclude='*/share/doc'
    if [[ ! -d $share/hdfs/webapps ]]; then
        echo "this is not Apache's binary tarball, such as hadoop-3.5.0.tar.gz: it has no share/hadoop/hdfs"
        exit 1
    fi
    # The classes in plugin/ extend Hadoop's own.
    if ! compgen -G "$share/common/hadoop-common-3.5.*.jar"; then
        echo "this tarball is not of Hadoop 3.5, which the image needs; use hadoop-3.5.0.tar.gz"
        exit 1
    fi
    mv "$share"/mapreduce/hadoop-mapreduce-examples-*.jar "$to/examples.jar"
    mv "$share"/mapreduce/hadoop-mapreduce-client-jobclient-*-tests.jar "$to/tests.jar"
    mv "$share/hdfs/webapps" "$to/web"
    # The projects bring copies of the same libraries. Their tests' jars bring settings of their own.
    find "$share"/{common,hdfs,mapreduce,yarn} "$share/tools/lib" -maxdepth 2 -name '*.jar' \
        ! -name '*-tests.jar' ! -path '*/sources/*' ! -path '*/yarn/csi/*' ! -path '*/yarn/test/*' \
        '(' ! -path "$share/tools/*" -o -name 'hadoop-distcp-*' -o -name 'hadoop-streaming-*' ')' \
        -exec mv -f -t "$to/lib" {} ';'
    if [[ -e $apache/lib/native/libhadoop.so ]]; then
        mkdir "$to/native"
        cp -L "$apache/lib/native/libhadoop.so" "$to/native"
    fi
    chmod -R a+rX "$to"
    rm -r "$apache"
}

install_hadoop() {
    mv "$work/hadoop" "$hadoop"
    # Every JVM looks in /usr/lib, so tasks find the native library without a setting.
    if [[ -d $hadoop/native ]]; then ln -s /opt/hadoop/native/libhadoop.so "$root/usr/lib"; fi
    (cd "$hadoop/web" && zip -qr ../lib/hdfs-webapps.jar webapps)
    # The JRE has the compiler's module, though not its command.
    cp -r "$recipe/plugin" "$hadoop/plugin"
    # shellcheck disable=SC2016 # The inner shell lists the jars.
    unshare --mount-proc="$root/proc" --pid --fork chroot "$root" sh -c 'cd /opt/hadoop/plugin &&
        java -m jdk.compiler/com.sun.tools.javac.Main -Xlint:all,-path,-classfile,-deprecation -Werror \
        -proc:none -cp "$(printf %s: ../lib/* ../tests.jar)" -d . *.java'
    (cd "$hadoop/plugin" && zip -qr ../lib/morpho-plugin.jar morpho org)
    install -D -m 755 "$recipe/guest/java" "$hadoop/launcher/bin/java"
    # One jar that names all the others keeps the class path short, and in the fixed
    # order that the class-data archive demands.
    mkdir "$hadoop/META-INF"
    (
        cd "$hadoop"
        { echo "Class-Path: "; printf ' %s \n' lib/*.jar; } >META-INF/MANIFEST.MF
        zip -q hadoop.jar META-INF/MANIFEST.MF
    )
    rm -r "${hadoop:?}"/{web,plugin,META-INF}
}

train_class_archive() {
    step "running Hadoop once, to archive the classes that it loads"
    mkdir "$work/training"
    cp "$recipe/guest/train.sh" "$work/training"
    # shellcheck disable=SC2016 # The inner shell expands its own arguments.
    timeout 1200 unshare --net --uts --mount --pid --fork --kill-child sh -ec '
        mount -t proc proc "$1/proc"
        mount --rbind /dev "$1/dev"
        mount -t tmpfs tmpfs "$1/run"
        mount -t tmpfs tmpfs "$1/tmp"
        mount --bind "$2" "$1/scratch"
        exec env -i PATH=/usr/local/bin:/usr/sbin:/usr/bin chroot "$1" bash /scratch/train.sh
    ' - "$root" "$work/training"
}

pack_initrd() {
    local initrd=$work/initrd version
    version=$(ls "$work/kernel/lib/modules")
    mkdir -p "$initrd"/{bin,dev,proc,root} "$initrd/lib/modules/$version"
    cp "$root/bin/busybox" "$initrd/bin"
    install -m 755 "$recipe/guest/initrd-init" "$initrd/init"
    find "$work/kernel" '(' -name 'virtio*.ko' -o -name '*failover.ko' -o -name rng-core.ko ')' \
        -exec cp -t "$initrd/lib/modules/$version" {} +
    chroot "$initrd" /bin/busybox depmod "$version"
    (cd "$initrd" && find . | bin/busybox cpio -o -H newc) >"$out/initrd"
    unpack_kernel "$work/kernel/boot/vmlinuz-$version" >"$out/kernel"
}

# QEMU boots the ELF file directly, which saves the guest from unpacking it. The fields are those
# of the kernel's x86 boot protocol, and the payload ends with four bytes of its size.
unpack_kernel() {
    local sectors offset length
    read -r sectors < <(od -An -tu1 -j $((0x1f1)) -N 1 "$1")
    read -r offset length < <(od -An -tu4 -j $((0x248)) -N 8 "$1")
    dd if="$1" iflag=skip_bytes,count_bytes bs=1M status=none \
        skip=$(((sectors + 1) * 512 + offset)) count=$((length - 4)) | chroot "$root" lz4 -d
}

pack_root() {
    step "packing the root disk"
    local used_kib
    used_kib=$(du -sk "$root" | cut -f1)
    mke2fs -q -t ext4 -b 4096 -m 0 -O ^has_journal,^resize_inode -d "$root" \
        "$out/root.img" "$((used_kib * 21 / 20 + 16384))k"
    (cd "$out" && sha256sum initrd kernel root.img >SHA256SUMS)
}

chmod 755 "$work"
if [[ -n $tarball ]]; then unpack_hadoop; else fetch_hadoop; fi
install_debian
configure_guest
install_hadoop
train_class_archive
pack_initrd
pack_root

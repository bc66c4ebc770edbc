# shellcheck shell=sh
# facts STORAGE LSCPU_OPTION: prints a fact on each line, and changes nothing.
export LC_ALL=C
echo "user $(id -un)"
echo "kernel $(uname -r)"
sed -n 's/^model name\s*:/model/p' /proc/cpuinfo | head -n 1
for program in bash fallocate flock mkfs.ext4 sha256sum socat tar; do
    command -v "$program" >/dev/null || echo "lacks $program"
done
if [ -c /dev/kvm ]; then echo kvm; fi

lscpu "$2" | sed 's/^/cpu /'
awk '/^Mem(Total|Available):/ { print $1, $2 }' /proc/meminfo
huge_page=$(awk '/^Hugepagesize:/ { print $2 }' /proc/meminfo)
cat /sys/devices/system/node/node*/meminfo 2>/dev/null | awk -v page="${huge_page:-0}" '
    /MemTotal:/ { kib[$2] += $4 }
    /HugePages_Total:/ { kib[$2] -= $4 * page }
    END { for (node in kib) printf "node %d %.0f\n", node, kib[node] }'

nearest() {
    while [ ! -d "$1" ]; do set -- "$(dirname "$1")"; done
    echo "$1"
}
for folder in clusters images; do
    [ -w "$(nearest "$1/$folder")" ] || echo read-only
done
columns=TARGET,SOURCE,FSTYPE,AVAIL,SIZE
echo "storage $(findmnt --json --bytes --nofsroot -o $columns --target "$(nearest "$1")" | tr -d '\n')"
echo "disks $(findmnt --json --bytes --nofsroot --list -o $columns -t ext4,xfs,btrfs,zfs -O rw | tr -d '\n')"
device=$(findmnt -n --nofsroot -o SOURCE --target "$(nearest "$1")" | tail -n 1)
if [ -b "$device" ]; then lsblk -nd -o ROTA "$device" 2>/dev/null | sed 's/^ */spins /'; fi

echo "interfaces $(ip -json -details address)"
echo "routes $(ip -json -4 route)"
echo "login ${SSH_CONNECTION:-}"
for card in /sys/class/net/*; do
    # A card that is down has no speed.
    if speed=$(cat "$card/speed" 2>/dev/null); then echo "speed ${card##*/} $speed"; fi
done

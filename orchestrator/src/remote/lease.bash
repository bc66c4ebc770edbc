# shellcheck shell=bash
# lease FILE WAIT LAPSE: locks FILE, and prints `held` and its last whole line, or `busy`.
# It then reads orders until its input ends, or is silent for LAPSE seconds.
file=$1
mkdir -p "${file%/*}"
# Where a group shares the folder, each member must be able to clear up after another.
if [[ -g ${file%/*} ]]; then umask 002; fi
# The last holder may have removed the file that we waited for.
until [[ ${locked:-} && $file -ef /dev/fd/9 ]]; do
    exec 9>>"$file"
    flock -w "$2" 9 || { echo busy && exit; }
    locked=yes
done
trap '[[ -s $file ]] || rm -f "$file"' EXIT
echo "held $(sed -n 's/\t$//p' "$file" | tail -n 1)"

while true; do
    # It fails if it has lapsed, so that its holder cannot take it for having been held all along.
    read -r -t "$3" order line || exit $(($? > 128))
    case $order in
        # The tab shows that a full disk did not cut it short.
        write) { printf '\n%s\t\n' "$line" >&9 && sync -d "$file" && echo; } 2>&1 | tail -n 1 ;;
        erase) : >"$file" && echo ;;
    esac
done

# shellcheck shell=sh
# release FOLDER [LABEL]...: removes these guests' files or else a cluster's whole folder, once the
# domains are gone.
folder=$1
shift
cd "$folder" 2>/dev/null || exit 0
exec 9<.
flock 9
[ -e morpho-cluster ] || exit 0
unmount() { if mountpoint -q "$1"; then umount "$1"; fi; }
for label; do
    unmount "$label/scratch"
    rm -rf --one-file-system "./$label"
done
[ $# -eq 0 ] || exit 0

for mounted in root ./*/scratch; do unmount "$mounted"; done
# The mark goes last, so that a removal that is cut short can be repeated.
find . -mindepth 1 -maxdepth 1 ! -name morpho-cluster -exec rm -rf --one-file-system {} +
rm morpho-cluster
rmdir "$folder"

# shellcheck shell=sh
# release FOLDER: removes a cluster's folder, once its domains are gone.
cd "$1" 2>/dev/null || exit 0
exec 9<.
flock 9
[ -e morpho-cluster ] || exit 0
for mounted in root ./*/scratch; do
    if mountpoint -q "$mounted"; then umount "$mounted"; fi
done
# The mark goes last, so that a removal that is cut short can be repeated.
find . -mindepth 1 -maxdepth 1 ! -name morpho-cluster -exec rm -rf --one-file-system {} +
rm morpho-cluster
rmdir "$1"

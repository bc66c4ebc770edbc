# shellcheck shell=sh
# extend FOLDER [LABEL BYTES]...: gives a cluster's folder the seed on standard input, and takes the
# space for more guests' disks.
cd "$1" || exit
shift
exec 9<.
flock 9
[ -e morpho-cluster ]
if [ -g . ]; then umask 002; fi
# Guests that are up keep the old file.
rm -f seed.new
(umask 077 && cat >seed.new)
tar -tf seed.new guests/master >/dev/null
mv seed.new seed.tar
while [ $# -gt 0 ]; do
    mkdir "$1"
    (umask 077 && fallocate -l "$2" "$1/scratch.img")
    shift 2
done

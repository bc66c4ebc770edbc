# shellcheck shell=sh
# claim FOLDER [LABEL BYTES]...: makes a cluster's folder from the archive on standard input, and
# takes the space for each guest's disk.
# It appears with its mark in one step, so there is never a folder that nobody may remove.
folder=$1 partial=${1%/*}/.claiming
shift
# Where a group shares the folder, each member must be able to clear up after another.
if [ -g "${folder%/*}" ]; then umask 002; fi
trap 'rm -rf "$partial"' EXIT
trap exit HUP PIPE TERM
rm -rf "$partial"
mkdir -p "$partial"
tar -x --no-same-owner --touch -C "$partial"
while [ $# -gt 0 ]; do
    mkdir "$partial/$1"
    # It will hold the user's data.
    (umask 077 && fallocate -l "$2" "$partial/$1/scratch.img")
    shift 2
done
if [ -e "$folder" ] || ! mv -T "$partial" "$folder"; then
    echo "$folder exists and is not ours; choose another --name" >&2
    exit 1
fi

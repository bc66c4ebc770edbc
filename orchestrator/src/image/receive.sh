# shellcheck shell=sh
# receive FOLDER SOURCE: unpacks the image that socat reads from SOURCE.
mkdir -p "${1%/*}"
partial=$(mktemp -d "$1.partial-XXXXXX")
trap 'rm -rf "$partial"' EXIT
trap exit HUP PIPE TERM
socat -u -b 262144 -T 120 "$2" STDOUT | tar -x --no-same-owner -C "$partial"
(cd "$partial" && sha256sum --check --quiet SHA256SUMS >&2)
sha256sum <"$partial/SHA256SUMS" | grep -q "^${1##*/}" || {
    echo "another image arrived" >&2
    exit 1
}
# QEMU runs as another user.
chmod -R a+rX "$partial"
sync -f "$partial"
# Someone else may have sent the same image meanwhile.
mv -T "$partial" "$1" || test -f "$1/SHA256SUMS"

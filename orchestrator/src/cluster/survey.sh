# shellcheck shell=sh
# survey CLUSTERS IMAGES: prints a fact on each line, and changes nothing.
for folder in "$1"/*; do
    # Someone may be removing this cluster right now.
    mark=$(cat "$folder/morpho-cluster" 2>/dev/null) || continue
    printf 'cluster %s %s\n' "${folder##*/}" "$mark"
done
for folder in "$2"/*; do
    if [ -e "$folder/SHA256SUMS" ]; then echo "image ${folder##*/}"; fi
done

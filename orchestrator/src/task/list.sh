# shellcheck shell=sh
# list CLUSTERS: prints each task's name, whether a command is at work on it, and its record.
for file in "$1"/.*.task; do
    # It may be ending right now.
    record=$(sed -n 's/\t$//p' "$file" 2>/dev/null | tail -n 1)
    [ -n "$record" ] || continue
    name=${file##*/.}
    if (flock -n -s 9) 2>/dev/null 9<"$file"; then state=left; else state=live; fi
    printf '%s %s %s\n' "${name%.task}" "$state" "$record"
done

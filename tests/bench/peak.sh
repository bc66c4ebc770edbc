# shellcheck shell=sh
# Runs in a worker until /tmp/stop appears, for an hour at most. It prints the most memory that its
# processes held, in KiB and without the page cache, and the most tasks that ran at once.
for _ in $(seq 3600); do
    [ ! -e /tmp/stop ] || break
    kib=$(cat /proc/[0-9]*/status 2>/dev/null | busybox awk '/^RssAnon/ { sum += $2 } END { print sum }')
    echo "$kib $(pgrep -cf '^/bin/bash /opt/hadoop/launcher/bin/java')"
    sleep 1
done | busybox awk '$1 > kib { kib = $1 } $2 > tasks { tasks = $2 } END { print kib, tasks }'

# shellcheck shell=sh
# client-stop FOLDER: ends the clients started below it, and the applications that they submitted.
for step in "$1"/* "$1"/*/*; do
    # `client` holds the lock while it starts one.
    if [ ! -d "$step/unpacked" ] || ! flock "$step" test -e "$step/pid" || [ -e "$step/status" ]; then continue; fi
    pkill -KILL --session "$(cat "$step/pid")" || true
    sed -n 's/.*Submitted application //p' "$step/client.log" | while read -r application; do
        timeout 60 hadoop yarn application -kill "$application" </dev/null
        # Its master may still write files, which would outlast the clearing up.
        # shellcheck disable=SC2016 # The inner shell expands it.
        timeout 30 sh -c 'while pgrep -f "$0/[c]ontainer" >/dev/null; do sleep 0.1; done' "$application"
    done
    echo stopped >"$step/status"
done

# shellcheck shell=sh
# logs tail LINES | pack: runs in a guest's /scratch.
if [ "$1" = tail ]; then
    find logs jobs -maxdepth 4 -type f -name '*.log' -size +0 -exec tail -v -n "$2" {} +
else
    # tar exits 1 if a log grows while it is read.
    find logs jobs -type f ! -name '*.jar' ! -path 'jobs/*/unpacked/*' -print0 |
        tar -c --null -T - || [ $? = 1 ]
fi

# shellcheck shell=sh
# client FOLDER REPLICATION JAR CLASS [ARGUMENT]...: runs in the master guest, with its files on standard input.
# JAR or CLASS may be empty. If a client was started in FOLDER before, it only follows that one.
folder=$1 replication=$2 jar=$3 class=$4
shift 4
mkdir -p "$folder/unpacked"
cd "$folder" || exit
exec 9<.
flock 9

if [ -e pid ]; then
    cat >/dev/null
else
    tar -x --no-same-owner --touch
    # It comes last. tar does not mind an archive that ends between two files.
    [ -e client.log ]
    export HADOOP_CONF_DIR="$folder/conf" MORPHO_REPLICATION="$replication" MORPHO_HISTORY=
    if [ -z "$class" ]; then
        set -- jar "$jar" "$@"
    else
        # `hadoop jar` would prefer the manifest's class to the one asked for.
        set -- "$class" "$@"
        if [ -n "$jar" ]; then
            busybox unzip -qo "$jar" 'lib/*' 'classes/*' -d unpacked
            export HADOOP_CLASSPATH="$jar:$folder/unpacked/classes:$folder/unpacked/lib/*"
        fi
    fi
    # In a session of its own, the client goes on if our connection is lost.
    setsid sh -c 'hadoop "$@"; echo $? >status' - "$@" </dev/null >output.log 2>>client.log 9<&- &
    echo $! >pid
fi
exec 9<&-

if [ -e status ]; then cat client.log; else tail -n +1 -f -s 0.05 --pid="$(cat pid)" client.log; fi
printf '\nmorpho-client-ended %s\n' "$(cat status)"
cat output.log

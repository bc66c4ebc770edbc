#!/bin/bash
# Runs every daemon and a few jobs inside the image, and archives the classes that they load.
# Guests map the archive instead of parsing those classes at each JVM start. The settings
# here only make a one-node cluster work: real ones come from the orchestrator.
set -euo pipefail
cd /scratch
mkdir -p conf classes logs /run/morpho
ln -s /scratch/conf /run/morpho/conf
touch conf/lean
trap 'tail -n 20 logs/*.log' ERR
hostname localhost
echo "127.0.0.1 localhost" >/run/morpho/hosts
busybox ip link set lo up

site() {
    local file=conf/$1.xml pair
    shift
    echo "<configuration>" >"$file"
    for pair in "$@"; do
        echo "<property><name>${pair%%=*}</name><value>${pair#*=}</value></property>"
    done >>"$file"
    echo "</configuration>" >>"$file"
}

jvm="-XX:DumpLoadedClassList=/scratch/classes/%p -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Xmx512m"
echo "$jvm -Dyarn.log.dir=/scratch/logs" >conf/client.jvm
echo hadoop >conf/user
cat >conf/log4j.properties <<'END'
log4j.rootLogger=INFO,console
log4j.appender.console=org.apache.log4j.ConsoleAppender
log4j.appender.console.layout=org.apache.log4j.PatternLayout
log4j.appender.console.layout.ConversionPattern=%d{ISO8601} %p %c{2}: %m%n
END
site core-site fs.defaultFS=hdfs://localhost:8020 hadoop.tmp.dir=/scratch/state \
    fs.file.impl=morpho.LocalFiles fs.AbstractFileSystem.file.impl="morpho.LocalFiles\$ForContext" \
    net.topology.node.switch.mapping.impl=org.apache.hadoop.net.TableMapping \
    ipc.client.connect.retry.interval=200 ipc.client.connect.max.retries=600
site hdfs-site dfs.replication=1 dfs.blocksize=1m
site yarn-site yarn.nodemanager.aux-services=mapreduce_shuffle \
    yarn.resourcemanager.nodemanagers.heartbeat-interval-ms=100 \
    yarn.nodemanager.vmem-check-enabled=false yarn.nodemanager.disk-health-checker.enable=false
site capacity-scheduler yarn.scheduler.capacity.root.queues=default \
    yarn.scheduler.capacity.root.default.capacity=100 \
    yarn.scheduler.capacity.maximum-am-resource-percent=1 \
    yarn.scheduler.capacity.resource-calculator=org.apache.hadoop.yarn.util.resource.DominantResourceCalculator
site mapred-site mapreduce.framework.name=yarn \
    mapreduce.application.classpath=/opt/hadoop/hadoop.jar:/scratch/conf \
    mapreduce.client.completion.pollinterval=100 mapreduce.jobhistory.jhist.format=json \
    mapreduce.client.progressmonitor.pollinterval=100 \
    yarn.app.mapreduce.am.scheduler.heartbeat.interval-ms=100 \
    {yarn.app.mapreduce.am,mapreduce}.admin.user.env=JAVA_HOME=/opt/hadoop/launcher \
    yarn.app.mapreduce.am.command-opts="$jvm" \
    mapreduce.{map,reduce}.java.opts="$jvm -Dmorpho.reuse --add-opens=java.base/java.util=ALL-UNNAMED"

export HADOOP_CONF_DIR=/scratch/conf
if [[ -e /opt/hadoop/native ]]; then
    hadoop org.apache.hadoop.util.NativeLibraryChecker >logs/native-library.log 2>&1
fi
# Formatting costs a JVM start, which a temporary HDFS saves by copying this one.
hadoop namenode -format -nonInteractive >logs/format.log 2>&1
cp -r state/dfs/name /opt/hadoop/empty-namespace
chmod -R a+rX /opt/hadoop/empty-namespace

for daemon in namenode datanode resourcemanager; do
    hadoop "$daemon" >"logs/$daemon.log" 2>&1 &
done
mkdir source
seq 400000 >source/numbers
until hadoop fs -put -f source / >logs/client.log 2>&1; do ((SECONDS < 300)); done
for page in 9870/jmx "9870/webhdfs/v1/source/numbers?op=OPEN&user.name=hadoop"; do
    until busybox wget -qO /dev/null "http://localhost:$page"; do
        ((SECONDS < 300))
        sleep 1
    done
done
{
    hadoop distcp -m 1 -strategy dynamic -blocksperchunk 1 /source/numbers /
    hadoop jar /opt/hadoop/examples.jar grep -D mapreduce.input.fileinputformat.split.minsize=9999999 \
        /numbers /matches '^1234'
} >logs/client.log 2>&1

# A running JVM may have written half a line; the dump skips a name that it cannot find.
awk '!seen[$0]++' classes/* >class-list
java -Xshare:dump -XX:SharedClassListFile=class-list -XX:SharedArchiveFile=/opt/hadoop/classes.jsa \
    -Xmx512m -cp /opt/hadoop/hadoop.jar >logs/dump.log 2>&1

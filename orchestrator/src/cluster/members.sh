# shellcheck shell=sh
# members retire|admit NAMES ADDRESSES [NAME ADDRESS]...: runs in the master guest, and edits the files
# of those that YARN and HDFS let go. ADDRESSES is empty if the guests have no HDFS.
order=$1 names=$2 addresses=$3
shift 3
cd /scratch || exit
hadoop() { setpriv --reuid hadoop --regid hadoop --clear-groups --no-new-privs hadoop "$@"; }
while [ $# -gt 0 ]; do
    if [ "$order" = retire ]; then
        echo "$1" >>"$names"
        echo "$2" >>"${addresses:-/dev/null}"
    else
        # A name is never used again, but an address is.
        sed -i "/^$2\$/d" "$addresses"
    fi
    shift 2
done
if [ -n "$addresses" ]; then hadoop dfsadmin -refreshNodes; fi
# YARN waits for the jobs that have used a worker, here for up to a year.
if [ "$order" = retire ]; then hadoop rmadmin -refreshNodes -g 31536000 -server; fi

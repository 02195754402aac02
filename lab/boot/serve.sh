#!/bin/sh
# Runs each script that the host names on the second serial port, and answers with its status.
export PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin LANG=C.UTF-8 HOME=/root
echo guest >/proc/sys/kernel/hostname
ip link set lo up
exec 3<>/dev/ttyS1
stty raw -echo <&3
cd /run/guest/.guest || exit
echo ready >&3
while read -r job <&3; do
    sh "$job.sh" </dev/null >"$job.out" 2>"$job.err" 3<&-
    echo $? >&3
done

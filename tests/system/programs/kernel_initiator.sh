#!/bin/bash
# Runs in the guest, in a directory with two servers' stores and config, and the images' source.
set -euxo pipefail
export SPILLWAY_CONF=$PWD/spillway.conf

eventually() {
	for _ in {1..1200}; do
		"$@" && return
		sleep 0.1
	done
	return 1
}

is_as_built() {
	(cd "$1" && md5sum --check --quiet) <sums
}

nothing_is_left() {
	[[ -z $(ls /sys/class/iscsi_session) && -z $(losetup --all) && -z $(ls /etc/iscsi/nodes) ]]
}

echo InitiatorName=iqn.2026-01.io.spillway:guest >/etc/iscsi/initiatorname.iscsi
printf '%s\n' 'node.conn[0].iscsi.HeaderDigest = CRC32C' 'node.conn[0].timeo.noop_out_interval = 0' \
	>/etc/iscsi/iscsid.conf
setsid iscsid --foreground &
rofsd --index 0 &
first=$!
rofsd --index 1 &
second=$!
eventually test -S run/rofsd-0.sock -a -S run/rofsd-1.sock

iscsiadm -m discovery -t sendtargets -p 127.0.0.1:3260
eventually iscsiadm -m node --login
eventually test -b /dev/sda
[[ $(blockdev --getro /dev/sda) == 1 ]]
grep -qx 1 /sys/class/iscsi_connection/*/header_digest
mount -t squashfs -o ro /dev/sda /mnt
is_as_built /mnt
umount /mnt
iscsiadm -m node --logout
iscsiadm -m node -o delete
echo "PASSED: open-iscsi by hand"

rofs mount private --json | grep '"initiator": "kernel"'
cmp -n 100000 rofs/private/big source/big
kill -STOP "$first"
is_as_built rofs/private &
reader=$!
eventually grep -q '[1-9]' /sys/block/sd?/inflight
kill -KILL "$first"
wait "$reader"
rofs status | grep 127.0.0.1:3261
echo "PASSED: failover"

kill -KILL "$second"
rofs umount private
nothing_is_left
echo "PASSED: umount with no server"

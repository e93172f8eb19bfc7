#!/bin/bash
# over_verbs.sh STEP...
#
# Runs in the guest, with the product and the tests' programs on PATH. The steps run in the order
# given, and each prints "PASSED: STEP" or "FAILED: STEP". Those from `up` on share one cluster.
# shellcheck disable=SC2317  # the steps and their conditions are called by name
set -uo pipefail

MIB=$((1 << 20))
CLUSTER=$TMPDIR/cluster
COUNTERS=/sys/class/infiniband/rxe0/ports/1/hw_counters
AS_USER=(setpriv --reuid 1234 --regid 1234 --clear-groups)
export SPILLWAY_CONF=$CLUSTER/spillway.conf LIBIO_REPORT=$TMPDIR/report

eventually() {
	local deadline=$((SECONDS + 180))
	while ((SECONDS < deadline)); do
		"$@" && return
		sleep 0.1
	done
	return 1
}

# says TEXT COMMAND...: the command fails, and its message has the text.
says() {
	local message
	message=$("${@:2}" 2>&1) && return 1
	echo "$message"
	[[ $message == *"$1"* ]]
}

libio() {
	spillway run -- "$@"
}

on_node1() {
	SPILLWAY_CONF=$CLUSTER/node1/spillway.conf "$@"
}

# with SETTING COMMAND...: runs it with a config whose [cluster] has, say, "fuse = no".
with() {
	local config=$TMPDIR/$RANDOM.conf
	sed "/^${1%% *} =/d; /^\[cluster\]/a $1" "$SPILLWAY_CONF" >"$config"
	SPILLWAY_CONF=$config "${@:2}"
}

unmounted() {
	# shellcheck disable=SC2016  # for the inner shell
	with "fuse = no" unshare --mount bash -c 'umount --lazy "$0"/{,node1/}{lwfs,hadafs} && "$@"' \
		"$CLUSTER" spillway run -- "$@"
}

# Sets `packets` and `messages` by the device, and `by_tcp` to the bytes that crossed loopback.
count() {
	read -r packets <"$COUNTERS/rcvd_pkts"
	read -r messages <"$COUNTERS/rdma_recvs"
	read -r by_tcp </sys/class/net/lo/statistics/rx_bytes
}

# by_rdma COMMAND...: the device had packets enough, of 4 KiB at most, for the bytes that it says
# it moved. TCP had only pulses and the chatter of ROFS. If they are many, there were far too few
# messages for them, of 8 KiB at most, so they went by RDMA READ or WRITE.
by_rdma() {
	local packets messages by_tcp size before
	count
	before=("$packets" "$messages" "$by_tcp")
	size=$("$@")
	count
	((packets -= before[0], messages -= before[1], by_tcp -= before[2], 1))
	echo "$size bytes in $packets packets and $messages messages; $by_tcp by TCP"
	((size > 0 && packets * 4096 >= size && by_tcp < size / 4))
	((size < 64 * MIB || messages * 8192 < size / 2))
}

# bypassed FIELD COMMAND...: LIBIO's report shows that it did not leave all the work to the mount.
bypassed() {
	: >"$LIBIO_REPORT"
	"${@:2}"
	grep -q "\"$1\": *[1-9]" "$LIBIO_REPORT"
}

queue_pairs() {
	rdma resource show qp | grep -c 'type RC' || true
}

step_unit() {
	export SPILLWAY_TEST_VERBS=$GUEST_ADDRESS
	test_link
	test_verbs
}

step_unit_in_full() {
	export SPILLWAY_TEST_VERBS=$GUEST_ADDRESS
	test_verbs --full
	test_reader
	test_stager
	test_server_operations
	test_server_sessions
}

step_up() {
	eventually spillway up "$CLUSTER" --servers 2 --nodes 2 --transport verbs \
		--address "$GUEST_ADDRESS"
	chmod 777 "$CLUSTER"/{lwfs,hadafs}
	setfattr --name system.hadafs.layout --value striped "$CLUSTER/hadafs"
	all_use_verbs() { [[ $(spillway status | grep -c ' by verbs') == 8 ]]; }
	eventually all_use_verbs
}

# What one way in writes on one node, the other reads on the other.
every_size_on() {
	by_rdma bypassed write_bytes libio every_size write "$CLUSTER/$1/large" $((64 * MIB))
	by_rdma every_size read "$CLUSTER/node1/$1/large" $((64 * MIB))
	by_rdma every_size write "$CLUSTER/$1/small" "$2"
	by_rdma bypassed read_bytes on_node1 libio every_size read "$CLUSTER/node1/$1/small" "$2"
	[[ $1 == lwfs || $(find "$CLUSTER/ssd" -type f -size +30M | wc -l) -ge 2 ]] # on both servers
	by_rdma unmounted every_size write "$CLUSTER/$1/unmounted" $((4 * MIB))
	by_rdma unmounted every_size read "$CLUSTER/$1/unmounted" $((4 * MIB))
	rm "$CLUSTER/$1"/{large,small,unmounted}
}

step_lwfs() {
	every_size_on lwfs "$LARGEST"
}

step_hadafs() {
	every_size_on hadafs "$LARGEST"
}

step_api() {
	by_rdma every_size_by_api write "$CLUSTER/hadafs/api" "$LARGEST"
	by_rdma on_node1 every_size_by_api read "$CLUSTER/node1/hadafs/api" "$LARGEST"
}

step_processes() {
	cd "$CLUSTER/lwfs"
	bypassed write_bytes libio fork_among_threads 4
	bypassed write_bytes libio vfork
	libio "$(command -v exec_chain)"
	for how in close_range raw-close_range dup2; do
		bypassed write_bytes prlimit --nofile=256 spillway run -- sweep "$how"
	done
	cd /
	unmounted env --chdir="$CLUSTER/hadafs" "$(command -v exec_chain)"
	unmounted prlimit --nofile=256 env --chdir="$CLUSTER/hadafs" sweep raw-close_range
}

step_killed_writer() {
	local before
	# shellcheck disable=SC2016  # for the inner shell
	local script='exec >"$0"; for n in {1..200}; do echo "$n"; done; kill -KILL $$'
	libio bash -c "$script" "$CLUSTER/lwfs/killed" || true
	seq 200 | cmp - "$CLUSTER/lwfs/killed"
	before=$(queue_pairs)
	unmounted bash -c "$script" "$CLUSTER/lwfs/killed too" || true
	seq 200 | cmp - "$CLUSTER/global/killed too"
	has_no_more() { (($(queue_pairs) <= before)); }
	eventually has_no_more
}

step_server_kill() {
	local system writer
	for system in lwfs hadafs; do
		libio every_size write "$CLUSTER/$system/survivor" $((16 * MIB)) &
		writer=$!
		is_under_way() { [[ $(find "$CLUSTER/node1/$system/survivor" -size +1M 2>&1) == /* ]]; }
		eventually is_under_way
		kill -STOP "$(<"$CLUSTER/run/${system}d-0.pid")"
		kill -0 "$writer"
		kill -KILL "$(<"$CLUSTER/run/${system}d-0.pid")"
		eventually says "${system}d-0 is down" spillway status
		eventually spillway up "$CLUSTER"
		wait "$writer"
		every_size read "$CLUSTER/node1/$system/survivor" $((16 * MIB))
	done
}

step_auto() {
	shows() { [[ $("${@:2}" spillway status) =~ lwfsd-0[^$'\n']*$1 ]]; }
	eventually shows "by tcp" with "transport = tcp"
	eventually shows "by verbs" with "transport = auto"
	eventually shows "by tcp, since the memlock limit is too low" \
		with "transport = auto" "${AS_USER[@]}" prlimit --memlock=65536
	# Without the variable, it would take the Unix socket of the server on this machine.
	HADAFS_TRANSPORT=tcp \
		by_rdma with "transport = auto" unmounted every_size write "$CLUSTER/lwfs/auto" $((4 * MIB))
	libio cat /proc/self/maps >"$TMPDIR/maps"
	says "" grep -E 'libibverbs|librdmacm' "$TMPDIR/maps"
}

step_bad_input() {
	says "no RDMA device serves that address" spillway up "$TMPDIR/loopback" --transport verbs
	spillway down "$TMPDIR/loopback"
	ip link add name plain type dummy
	ip address add 198.51.100.1/24 dev plain
	ip link set plain up
	sed "s/$GUEST_ADDRESS/198.51.100.1/g; s|^run_dir = .*|run_dir = $TMPDIR|" "$SPILLWAY_CONF" \
		>"$TMPDIR/plain.conf"
	says "no RDMA device serves that address" lwfsd -c "$TMPDIR/plain.conf" --index 0
	says "no RDMA device serves that address" mount.lwfs -c "$TMPDIR/plain.conf"
	says "raise it with 'ulimit -l'" "${AS_USER[@]}" prlimit --memlock=65536 spillway status
	echo x >"$CLUSTER/lwfs/x"
	"${AS_USER[@]}" prlimit --memlock=65536 spillway run -- cat "$CLUSTER/lwfs/x" 2>&1 |
		grep "libio: going through the mount.*raise it with 'ulimit -l'"

	# Enough to connect, but not to register a megabyte, which then goes in messages.
	"${AS_USER[@]}" prlimit --memlock=$((600 << 10)) spillway run -- \
		bash -c "every_size write $CLUSTER/lwfs/tight 1 && every_size read $CLUSTER/lwfs/tight 1"
}

step_down() {
	spillway down "$CLUSTER"
	has_none() { (($(queue_pairs) == 0)); }
	eventually has_none
	says "" grep -E 'runtime error|Sanitizer' "$CLUSTER"/log/*
}

# A step is a process of its own, so that it stops at its first failure, or when it is stuck.
if [[ $1 == --step ]]; then
	set -e
	shopt -s inherit_errexit
	trap 'echo "line $LINENO, from ${BASH_LINENO[*]}: $BASH_COMMAND"' ERR
	"step_$2"
	exit
fi

install -m 666 /dev/null "$LIBIO_REPORT"
for step; do
	started=$SECONDS
	if timeout --foreground "${STEP_LIMIT:-600}" bash -E "$0" --step "$step"; then
		echo "PASSED: $step ($((SECONDS - started)) s)"
	else
		echo "FAILED: $step"
		tail -n 10 "$CLUSTER"/log/*
	fi
done

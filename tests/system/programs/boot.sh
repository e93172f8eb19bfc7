#!/bin/bash
# Usage: boot.sh PACKAGE... Inside tests/in-guest, boots systemd on a machine that is server and node
# at once, with the units enabled and the mounts in fstab. Prints "passed" if all is well.
set -eux

if [[ $1 == booted ]]; then
	await() { timeout 200 sh -c "until $1; do sleep 2; done"; }
	await 'systemctl is-active lwfs.mount && systemctl is-active hadafs.mount'
	await 'spillway status'
	echo kept | spillway run tee /lwfs/f /hadafs/f
	rofs build /lwfs image
	grep kept "$(rofs mount image)/f"
	rofs umount image

	systemctl reload lwfsd hadafsd rofsd
	await 'journalctl -u lwfsd | grep reloaded'
	systemctl kill --signal=KILL lwfsd
	systemctl restart hadafsd
	grep kept /lwfs/f
	grep kept /hadafs/f
	[[ $(systemctl show --value -p NRestarts lwfsd) == 1 && -S /run/spillway/rofsd-0.sock ]]

	systemctl stop lwfs.mount hadafs.mount
	systemctl stop lwfsd hadafsd rofsd
	[[ $(systemctl show --value -p Result lwfsd hadafsd rofsd {lwfs,hadafs}.mount | sort -u | xargs) == success ]]
	echo passed
	exit
fi

[[ $(</proc/1/comm) == init && -d /proc/1/root/exchange ]] # never outside the guest
for package; do
	dpkg-deb --fsys-tarfile "$package" | tar -C / -x --keep-directory-symlink
done
rm -rf /etc/systemd/system/* /etc/rc?.d
mkdir -p /lwfs /hadafs /rofs /export /ssd
mount -t tmpfs export /export
mount -t tmpfs ssd /ssd
mkdir -p /etc/spillway
(umask 077 && head -c 32 /dev/urandom >/etc/spillway/key)
cat >/etc/spillway.conf <<-END
	[lwfs]
	servers = 127.0.0.1
	export = /export
	mount = /lwfs
	root_squash = no
	[hadafs]
	servers = 127.0.0.1
	store = /ssd/hadafs
	mount = /hadafs
	root_squash = no
	[rofs]
	servers = 127.0.0.1
	store = /ssd/rofs
	mount = /rofs
END
cat >/etc/fstab <<-END
	127.0.0.1:/export /lwfs lwfs _netdev,nofail,retry=10,x-systemd.mount-timeout=11min 0 0
	default /hadafs hadafs _netdev,nofail,retry=10,x-systemd.mount-timeout=11min 0 0
END
cat >/etc/systemd/system/check.service <<-END
	[Unit]
	SuccessAction=exit-force
	FailureAction=exit-force
	[Service]
	ExecStart=/bin/bash $(realpath "$0") booted
	ExecStopPost=journalctl --no-pager -n 40
	StandardOutput=append:/check.log
	[Install]
	WantedBy=multi-user.target
END
systemctl --root=/ enable remote-fs.target lwfsd hadafsd rofsd check
# These are slow here: the first would empty the guest's view of /tmp.
systemctl --root=/ mask systemd-{tmpfiles-setup,udevd,udev-trigger,logind}.service
container=other unshare --pid --mount --fork --mount-proc /lib/systemd/systemd \
	--unit=multi-user.target || true
cat /check.log

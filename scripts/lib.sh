# shellcheck shell=bash
# Set-up shared by scripts/demo, scripts/test and bench/compare. Source it; it runs nothing itself.

SOURCE_DIR=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
BUILD_DIR=${SPILLWAY_BUILD:-$SOURCE_DIR/build}

# shellcheck disable=SC2034  # read by the scripts that source this file
BUILD_PACKAGES=(
	meson ninja-build pkg-config gcc libc6-dev libfuse3-dev fuse3 libinih-dev libjansson-dev
	libsodium-dev uthash-dev librocksdb-dev libxxhash-dev libcmocka-dev scdoc libopenmpi-dev
	openmpi-bin libhdf5-dev libnetcdf-dev libiscsi-dev libisal-dev libmd-dev libsquashfs-dev
	libmicrohttpd-dev libncurses-dev
	squashfs-tools squashfuse libibverbs-dev librdmacm-dev
	libmunge-dev
)

say() {
	printf '%s: %s\n' "${0##*/}" "$*" >&2
}

die() {
	say "$@"
	exit 1
}

# as_root COMMAND...
as_root() {
	if ((EUID == 0)); then
		"$@"
	elif command -v sudo >/dev/null; then
		sudo -- "$@"
	else
		die "$1 needs root, and sudo is not installed; run this as root"
	fi
}

# quietly COMMAND...: shows the command's output only if it fails.
quietly() {
	local output status=0
	output=$("$@" 2>&1) || status=$?
	((status == 0)) || printf '%s\n' "$output" >&2
	return "$status"
}

is_installed() {
	[[ $(dpkg-query -W -f '${db:Status-Status}\n' "$1" 2>/dev/null) =~ (^|$'\n')installed ]]
}

# Runs apt-get under a policy that forbids starting services, unless the site has its own policy.
apt_get_without_services() (
	policy=/usr/sbin/policy-rc.d
	if [[ ! -e $policy ]]; then
		trap 'as_root rm -f "$policy"' EXIT
		trap 'exit 1' HUP INT TERM
		printf '#!/bin/sh\nexit 101\n' | as_root tee "$policy" >/dev/null
		as_root chmod 755 "$policy"
	fi
	as_root env DEBIAN_FRONTEND=noninteractive apt-get -q -o DPkg::Lock::Timeout=300 "$@" </dev/null
)

# install_packages PACKAGE...: installs the Debian packages that are missing, and says which.
install_packages() {
	local package missing=()
	if ! command -v dpkg-query >/dev/null; then
		say "this is not Debian; going on as if these were installed: $*"
		return
	fi
	for package; do
		is_installed "$package" || missing+=("$package")
	done
	((${#missing[@]})) || return 0

	say "installing ${missing[*]}"
	quietly as_root apt-get -q update || say "apt-get update failed; trying the lists at hand"
	quietly apt_get_without_services install -y --no-install-recommends "${missing[@]}" ||
		die "could not install ${missing[*]}; see apt-get's messages above"
}

# build_into DIR [MESON_OPTION...]: configures DIR and builds it, or only $BUILD_TARGETS.
build_into() {
	local directory=$1 targets
	shift
	say "building in $directory"
	if [[ ! -e $directory/build.ninja ]]; then
		quietly meson setup "$@" "$directory" "$SOURCE_DIR" || return
	elif (($#)); then
		quietly meson configure "$@" "$directory" || return
	fi
	read -ra targets <<<"${BUILD_TARGETS:-}"
	quietly meson compile -C "$directory" "${targets[@]}"
}

# Builds into $BUILD_DIR, which is ./build unless $SPILLWAY_BUILD names another, or ends the script.
build_project() {
	build_into "$BUILD_DIR" || die "the build in $BUILD_DIR failed; see the messages above"
}

# shellcheck shell=bash
# Sourced by the scripts that build: moves to the top of the tree and gives them their steps.

set -euo pipefail
caller=$PWD
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# Runs a module of scripts/ in the caller's folder.
python=(env -C "$caller" "PYTHONPATH=$PWD/scripts" /usr/bin/python3 -P -m)

# A run under sudo should leave no root-owned caches among the sources.
export PYTHONDONTWRITEBYTECODE=1

# Goes before a compiler or a linter: on huge pages they take fewer page faults.
# shellcheck disable=SC2034 # the scripts use it
on_huge_pages=(env GLIBC_TUNABLES=glibc.malloc.hugetlb=1)

step() {
	printf '\n== %s\n' "$*"
}

# need_root WHY
need_root() {
	((EUID != 0)) || return 0
	echo "${0##*/}: needs root, $1" >&2
	echo "  run it with: sudo scripts/${0##*/}" >&2
	exit 1
}

# Under sudo, builds belong to the owner of the tree, who can then go on building without it.
as_owner() {
	if ((EUID == 0)) && [[ ${SUDO_UID:-0} != 0 && $(stat --format %u .) == "$SUDO_UID" ]]; then
		setpriv --reuid "$SUDO_UID" --regid "$SUDO_GID" --init-groups --reset-env "$@"
	else
		"$@"
	fi
}

# check_options MODULE ARGUMENT...: answers --help and refuses bad options, before anything is
# installed or built. That takes Python, without which it is left to the program itself.
check_options() {
	[[ ! -x /usr/bin/python3 ]] || "${python[@]}" "$@" || exit $(($? == 3 ? 0 : 2))
}

# configure FOLDER [MESON OPTION...]
configure() {
	if [[ ! -e $1/build.ninja ]]; then
		as_owner meson setup "$@"
	elif (($# > 1)); then
		as_owner meson configure "$@"
	fi
}

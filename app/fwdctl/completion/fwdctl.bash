# shellcheck shell=bash
# fwdctl itself knows what can come next. Its status 3 asks for file names.
_fwdctl() {
	local offers
	COMPREPLY=()
	offers=$("$1" complete -- "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
	if (($? == 3)); then
		compopt -o default
	elif [[ -n $offers ]]; then
		mapfile -t COMPREPLY <<<"$offers"
	fi
}
complete -F _fwdctl fwdctl

# shellcheck shell=bash
# Bash completion for every Spillway program. All that it offers comes from --help.

# _spillway_commands HELP WORDS: the commands that follow the words in a line of usage.
_spillway_commands() {
	sed -nE "s/^(Usage:|      ) $2 \(?([a-z][a-z-]*( ?\| ?[a-z][a-z-]*)*).*/\2/p" <<<"$1" | tr '|' ' '
}

# _spillway_listed HELP: the commands that have a line of their own.
_spillway_listed() {
	sed -nE 's/^  ([a-z][a-z-]*) .*/\1/p' <<<"$1"
}

_spillway_options() {
	grep -oE -- '(^|[ [(])--?[a-zA-Z][a-zA-Z0-9-]*' <<<"$1" | tr -d ' [(' | if [[ $1 == *Tests:* ]]; then
		cat # find's tests are words with one dash
	else
		grep -E -- '^(--.*|-.)$'
	fi
}

# _spillway_value HELP OPTION: what the option's value is called, if it takes one.
_spillway_value() {
	[[ $2 =~ ^--?[a-zA-Z][a-z-]*$ ]] || return 0
	sed -nE "s/^ +(-., )?$2(, --[a-z-]+)? ([A-Z]+|[a-z]+\|[a-z|]+)( .*)?$/\3/p" <<<"$1" | head -n 1
}

_spillway_offer() {
	mapfile -t COMPREPLY < <(compgen -W "$1" -- "${COMP_WORDS[COMP_CWORD]}" | sort -u)
}

# With nothing offered, bash completes file names.
_spillway() {
	local program=${1/#\~\//$HOME/} path=() help inner commands value='' word i
	help=$("$program" --help 2>/dev/null) || return 0
	commands=$(_spillway_listed "$help")

	for ((i = 1; i < COMP_CWORD; i++)); do
		word=${COMP_WORDS[i]}
		if [[ -n $value ]]; then
			[[ $word == = ]] || value=
		elif [[ $word == -?* && $word != -- ]]; then
			value=$(_spillway_value "$help" "$word")
		elif [[ " ${commands//$'\n'/ } " == *" $word "* ]]; then
			path+=("$word")
			inner=$("$program" "${path[@]}" --help 2>/dev/null) || inner=$help
			commands=$(_spillway_commands "$inner" "${program##*/} ${path[*]}")
			[[ $inner == "$help" ]] || commands+=" $(_spillway_listed "$inner")"
			help=$inner
		elif [[ ${path[*]} == run ]]; then
			[[ $word != -- ]] || ((i++))
			break
		fi
	done

	word=${COMP_WORDS[COMP_CWORD]}
	if [[ $value == *'|'* ]]; then
		_spillway_offer "${value//|/ }"
	elif [[ -n $value ]]; then
		COMPREPLY=()
	elif [[ ${path[*]} == run && ($word != -* || $i -lt $COMP_CWORD) ]]; then
		if declare -F _command_offset >/dev/null; then
			_command_offset "$i"
		fi
	elif [[ $word == -* ]]; then
		_spillway_offer "--help $(_spillway_options "$help")"
	else
		_spillway_offer "$commands"
	fi
}

complete -o default -F _spillway "${BASH_SOURCE[0]##*/}"

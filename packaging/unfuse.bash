# Bash completion for unfuse. Commands and options come from its --help.
# shellcheck shell=bash disable=SC2207

_unfuse_paths()
{
    local IFS=$'\n' word=${1//\\ / }
    compopt -o filenames 2>/dev/null
    COMPREPLY=($(compgen -d -- "$word"))
    [[ $2 ]] && COMPREPLY+=($(compgen -f -- "$word" | grep -iE "$2"))
    return 0
}

_unfuse()
{
    local program=${1/#\~\//$HOME/} word=$2 previous=$3 help value i
    COMPREPLY=()
    for ((i = 2; i < COMP_CWORD; i++)); do
        [[ ${COMP_WORDS[i]} == -- ]] || continue
        # The rest is another program's command line.
        if declare -F _command_offset >/dev/null; then
            _command_offset $((i + 1))
        elif ((i + 1 == COMP_CWORD)) && [[ $word != */* ]]; then
            COMPREPLY=($(compgen -c -- "$word"))
        else
            _unfuse_paths "$word" .
        fi
        return
    done

    if ((COMP_CWORD == 1)); then
        help=$("$program" --help | sed -n '/^commands:/,/^$/s/^  \([a-z]*\) .*/\1/p')
        COMPREPLY=($(compgen -W "$help --help --version" -- "$word"))
        return
    fi

    # Bash makes three words of --name=value.
    [[ $previous == = ]] && previous=${COMP_WORDS[COMP_CWORD - 2]}
    help=$("$program" "${COMP_WORDS[1]}" --help 2>/dev/null | sed -n '/^options:/,/^$/p')
    [[ $previous =~ ^--?[a-z-]+$ ]] &&
        value=$(sed -nE "s/^  (-., )?$previous(, --[a-z-]+)? ([^ ]+).*/\3/p" <<<"$help")
    case ${value-} in
    '')
        if [[ $word == -* ]]; then
            COMPREPLY=($(compgen -W "$(sed -nE 's/^  (-., )?(--[a-z-]+).*/\2/p' <<<"$help")" -- "$word"))
        else
            _unfuse_paths "$word" '\.uft$'
        fi
        ;;
    DIR*) _unfuse_paths "$word" '\.so[.0-9]*$' ;;
    *'|'*) COMPREPLY=($(compgen -W "${value//|/ }" -- "$word")) ;;
    GGUF) _unfuse_paths "$word" '\.gguf$' ;;
    N | A-B | BUFFER:* | SECONDS | NAME*) ;;
    *) _unfuse_paths "$word" . ;;
    esac
}

complete -F _unfuse unfuse

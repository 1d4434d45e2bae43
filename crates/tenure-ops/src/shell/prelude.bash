# Sourced before each command. `script.rs` leaves out these comments and the indentation, fills in what is between
# `@` signs, and adds what follows. A command may define any function, so builtins are called through `builtin`.

# Whether this descriptor is the file for the state, which begins with the word. A command may have put its own file there.
__tenure_is_state_file() {
    __tenure_mark=
    [[ -f /dev/fd/$1 && -s /dev/fd/$1 ]] && {
        builtin read -r -n 32 __tenure_mark
        [[ $__tenure_mark == *@WORD@* || (${__tenure_shares_offset-} && ! $__tenure_mark) ]]
    } <"/dev/fd/$1"
}
# On macOS /dev/fd gives a copy of the descriptor, which is at the file's end.
{ __tenure_is_state_file @HIDDEN@ || __tenure_is_state_file 10 || __tenure_shares_offset=1; } 2>/dev/null

# Writes the shell's state, as `state.rs` reads it. Keeps `$?` and the options. The EXIT trap gives a second argument.
__tenure_save() {
    __tenure_status=$? __tenure_flags=$- __tenure_probe=
    # In a subshell, the state is not the shell's.
    ((BASH_SUBSHELL == 0)) || return "$__tenure_status"
    [[ $2 != unless_saved || ! ${__tenure_is_saved-} ]] || return "$__tenure_status"
    builtin enable builtin enable set printf
    builtin printf -v __tenure_probe 1
    if [[ ! $__tenure_probe ]]; then
        # In POSIX mode no function can hide `unset`.
        POSIXLY_CORRECT=1
        unset -f builtin
        unset POSIXLY_CORRECT
    fi
    builtin set +euxv
    builtin enable alias break declare eval export pwd read return shopt trap umask unset
    # Under `ulimit -f` a write must fail, and not end bash.
    [[ $1 != after ]] || builtin trap '' XFSZ
    # `exit` undoes the redirection that hides the file. An old bash, or one short of descriptors, hides it at 10.
    for __tenure_probe in @HIDDEN@ @SHOWN@ 10 ''; do
        __tenure_is_state_file "$__tenure_probe" && builtin break
    done
    [[ ! $__tenure_probe ]] || {
        builtin printf '\0%s\0' "@WORD@$1"
        builtin pwd -L
        builtin printf '\0'
        builtin pwd -P
        builtin printf '\0'
        builtin umask
        ((${#DIRSTACK[@]} < 2)) || builtin printf '%q\n' "${DIRSTACK[@]:1}"
        builtin printf '\0%s\0%s\n' "$SHELLOPTS" "$BASHOPTS"
        [[ $BASHOPTS ]] || builtin shopt -s
        builtin printf '\0'
        builtin alias -p
        builtin printf '\0'
        builtin declare -F
        builtin printf '\0'
        builtin declare -f
        builtin printf '\0'
        if [[ $2 ]] && ((${#FUNCNAME[@]} > 1 && BASH_VERSINFO[0] * 100 + BASH_VERSINFO[1] >= 402)); then
            # The shell is exiting inside a function, whose locals hide the globals. Tag the globals, and list each scope.
            (
                builtin printf 'scopes\n'
                builtin eval "__tenure_names=($(builtin compgen -v -X '__tenure_*'))"
                __tenure_depth=("${FUNCNAME[@]}")
                builtin declare -gt -- "${__tenure_names[@]}"
                for __tenure_probe in "${__tenure_depth[@]}"; do
                    builtin declare -p
                    builtin unset -v -- "${__tenure_names[@]}"
                done
            )
        else
            builtin declare -p
        fi
        builtin printf '\0%s\0' "@WORD@$1"
    } >&"$__tenure_probe"
    [[ $1 != after || $2 ]] || __tenure_is_saved=1
    __tenure_flags=${__tenure_flags//[^eux]}
    # Against `set -a`.
    builtin export -n "${!__tenure_@}"
    [[ ! $__tenure_flags ]] || builtin set "-$__tenure_flags"
    builtin return "$__tenure_status"
}

__tenure_return() {
    builtin return "$1"
}

# In POSIX mode a function can have this name, and be found by it, only while the builtin is off.
builtin enable -n trap

# Keeps the saving in the EXIT trap: before the command's own action, which may exit, and after it.
trap() {
    {
        __tenure_own=$- __tenure_arguments=("$@") __tenure_result=0
        builtin set +eux
        builtin unset -v __tenure_action
        builtin enable trap
    } 2>/dev/null
    [[ $1 != -- ]] || builtin shift
    if (($# > 1)) && [[ $1 != -?* ]]; then
        __tenure_action=$1
        builtin shift
    elif [[ $1 != 0 && $1 != EXIT ]]; then
        builtin trap "${__tenure_arguments[@]}" || __tenure_result=$?
        builtin set --
    fi
    for __tenure_signal; do
        __tenure_text=${__tenure_action--}
        case $__tenure_signal:$__tenure_text in
        0:* | [Ee][Xx][Ii][Tt]:*)
            ((BASH_SUBSHELL)) || case $__tenure_text in
            - | '') __tenure_text='@AT_EXIT@' ;;
            *) __tenure_text='@AT_EXIT@'$'\n{ '$__tenure_text$'\n} @SHOWN@>&-\n''{ \__tenure_save after again && ((1)); } >/dev/null 2>&1' ;;
            esac
            ;;
        # bash would undo a reset of these when this function returns.
        ERR:- | DEBUG:- | RETURN:-) __tenure_text= ;;
        # These are not for the shell's own functions.
        DEBUG:?* | RETURN:?*)
            __tenure_text='case ${FUNCNAME-} in trap | __tenure_*) ;; *) '$__tenure_text$'\n;; esac'
            ;;
        esac
        builtin trap -- "$__tenure_text" "$__tenure_signal" || __tenure_result=1
    done
    {
        __tenure_own=${__tenure_own//[^eux]}
        builtin export -n "${!__tenure_@}"
        [[ ! -o posix ]] || builtin enable -n trap
        [[ ! $__tenure_own ]] || builtin set "-$__tenure_own"
        builtin return "$__tenure_result"
    } 2>/dev/null
}

builtin enable trap
builtin export -fn trap __tenure_is_state_file __tenure_save __tenure_return

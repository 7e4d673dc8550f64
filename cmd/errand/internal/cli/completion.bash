# Completion of errand, for bash 4 or later. It does not need the bash-completion package.
__start_errand() {
    local line=${COMP_LINE:0:COMP_POINT} current=$2 words choice directive=0
    read -ra words <<<"$line"
    [[ $line == *[[:space:]] ]] && words+=("")
    COMPREPLY=()
    while IFS= read -r choice; do
        case $choice in
        :*) directive=${choice#:} ;;
        "$current"*) COMPREPLY+=("$choice") ;;
        esac
    done < <("${1/#\~/$HOME}" __completeNoDesc "${words[@]:1}" 2>/dev/null)

    # The bits of the last line: 2 no space after a choice, 4 no files, 8 the choices are extensions, 16 folders only.
    ((directive & 24)) && COMPREPLY=()
    ((directive & 2)) && compopt -o nospace
    if ((directive & 16)); then
        compopt -o dirnames
    elif ((!(directive & 4))); then
        compopt -o default
    fi
}
complete -F __start_errand errand

# Sourced by the scripts that run steps side by side.

step_logs=$(mktemp -d)
step_pids=()
step_names=()

# Starts a command in the background, and keeps its output for `finish_steps`.
start_step() {
    local number=${#step_names[@]}
    # Job control gives the step a process group, by which all of it can be stopped.
    set -m
    (
        TIMEFORMAT='Took %0R s, with %0U s of user and %0S s of system CPU time.'
        time "$@"
    ) </dev/null &>"$step_logs/$number" &
    set +m
    step_pids[number]=$!
    step_names[number]="$*"
}

print_step() {
    echo "===== ${step_names[$1]}: $2 ====="
    cat "$step_logs/$1"
}

# Waits for every step and prints its output. Fails if any step did, and names those last.
finish_steps() {
    local number outcome failed=()
    for number in "${!step_pids[@]}"; do
        outcome=passed
        wait "${step_pids[number]}" || { outcome=FAILED && failed+=("${step_names[number]}"); }
        unset 'step_pids[number]'
        print_step "$number" "$outcome"
    done
    [ "${#failed[@]}" = 0 ] || { printf 'FAILED: %s\n' "${failed[@]}" >&2 && return 1; }
}

stop_steps() {
    local number
    for number in "${!step_pids[@]}"; do
        kill -- "-${step_pids[number]}" 2>/dev/null || true
        print_step "$number" "not waited for"
    done
    rm -r "$step_logs"
}
trap stop_steps EXIT

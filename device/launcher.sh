#!/bin/sh
# Runs the agent, and makes its upgrades safe: a new version gets one trial start, and unless it
# passes, the old version runs next. This script depends on no version of the agent.
#
#   DUNLIN_DATA_DIR=DIRECTORY launcher.sh COMMAND...
#
# COMMAND runs the installed `dunlin`. Settings come from DUNLIN_CONFIG and the other variables.
# In DIRECTORY/agent/versions:
#
#   current   a link to the version that passed its trial; without it, COMMAND runs
#   next      a link that the agent makes, to ask for a trial
#   trial     that link during the trial; the new agent passes by renaming it to current
#   patience  how many seconds the trial may last
#   ended     how the last trial's process ended, if it did
#   start-N   one for each start of current; the agent removes them once it has run for a minute

: "${DUNLIN_DATA_DIR:?Set it to the data directory of the agent}"
[ $# -gt 0 ] || set -- "$(dirname "$0")/../bin/dunlin"

RESTART=75
versions=$DUNLIN_DATA_DIR/agent/versions

agent=
stopping=
trap 'stopping=yes; [ -z "$agent" ] || kill "$agent" 2>/dev/null' TERM INT HUP
# systemd's watchdog sends ABRT, and then kills the agent.
trap '[ ! -L "$versions/trial" ] || echo 137 >"$versions/ended"; exit 1' ABRT

# Kills a trial that hangs before it can set its own timer.
kill_on_timeout() {
  left=$(cat "$versions/patience" 2>/dev/null) || left=600
  while [ -L "$versions/trial" ] && [ "$left" -gt 0 ]; do
    sleep 1
    left=$((left - 1))
  done
  [ -L "$versions/trial" ] && kill -KILL "$agent"
}

# Fails after three short starts. That version may be corrupt, and the installed one can at least
# be upgraded again.
count_start() {
  for number in 1 2 3; do
    [ -e "$versions/start-$number" ] && continue
    touch "$versions/start-$number"
    return 0
  done
  return 1
}

while [ -z "$stopping" ]; do
  rm -f "$versions/trial"
  slot=
  timer=
  if [ -L "$versions/next" ] && mv "$versions/next" "$versions/trial"; then
    # After this sync, a power cut can't bring `next` back.
    sync "$versions" 2>/dev/null || sync
    slot=$(readlink "$versions/trial")
  elif [ -L "$versions/current" ] && count_start; then
    slot=$(readlink "$versions/current")
  fi

  if [ -n "$slot" ]; then
    DUNLIN_SLOT=$slot "$versions/$slot/bin/dunlin" agent &
  else
    DUNLIN_SLOT=installed "$@" agent &
  fi
  agent=$!
  [ -z "$stopping" ] || kill "$agent"
  if [ -L "$versions/trial" ]; then
    kill_on_timeout &
    timer=$!
  fi

  # A signal interrupts `wait` while the agent is still running.
  wait "$agent"
  status=$?
  while kill -0 "$agent" 2>/dev/null; do
    wait "$agent"
    status=$?
  done
  agent=
  [ -z "$timer" ] || kill "$timer" 2>/dev/null

  if [ -z "$stopping" ] && [ -L "$versions/trial" ]; then
    echo "$status" >"$versions/ended" || sleep 1
  elif [ -n "$stopping" ] || [ "$status" -eq "$RESTART" ]; then
    rm -f "$versions"/start-?
  elif [ -n "$slot" ]; then
    sleep 1
  else
    exit "$status"
  fi
done
exit 0

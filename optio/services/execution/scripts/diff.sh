# Writes the start of the worktree's diff against its base to $PATCH, with new files in it.

exec >/dev/null 2>&1 # the runner would keep a spool open for each look
git() { command git -c core.hooksPath=/dev/null -c core.fsmonitor=false -c core.quotePath=false "$@"; }

# On a copy of the index, because the agent may be using its own.
export GIT_INDEX_FILE="$PATCH.index"
rm -f "$GIT_INDEX_FILE.lock"
cp -p .git/index "$GIT_INDEX_FILE"
git add --all --intent-to-add --ignore-errors || true
start=$(git merge-base "refs/remotes/origin/$BASE" HEAD)
git diff --no-color --no-ext-diff --no-textconv --src-prefix=a/ --dst-prefix=b/ --find-renames "$start" -- |
    head -c "$MAX_BYTES" >"$PATCH"

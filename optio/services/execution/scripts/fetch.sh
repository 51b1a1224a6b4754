# Brings the sandbox's one copy of the repo's objects up to $COMMITS. Worktrees borrow from it.

export GIT_DIR="$STORE"
if ! [ -d "$STORE/refs" ]; then
    git init --quiet --bare --template=
    git config gc.auto 0 # it cannot know which objects the worktrees need
fi

# A fetch that was stopped may have left a commit without its files, so only what a ref reaches counts.
if missing=$(git rev-list --max-count=1 $COMMITS --not --all 2>/dev/null) && [ -z "$missing" ]; then
    exit 0
fi
git fetch --quiet --no-auto-gc --no-write-fetch-head --prune "$REMOTE" $REFSPECS

# Packs the conversation's files, and any work that exists nowhere else, into $ARCHIVE.

if [ -n "$HAS_WORKTREE" ]; then
    [ ! -f "$HOME/.optio/leftovers.json" ] || python3 -IS "$HOME/.optio/leftovers.py" || true
    # One commit holds the files as they are. Its parents are HEAD and, during a merge, MERGE_HEAD.
    export GIT_INDEX_FILE="$TMPDIR/snapshot-index"
    git() { command git -c core.hooksPath=/dev/null -c core.fsmonitor=false "$@"; }
    cp -p .git/index "$GIT_INDEX_FILE"
    git add --all --ignore-errors || true
    tree=$(git write-tree)
    merging=$(git rev-parse --quiet --verify MERGE_HEAD || true)
    if [ "$tree" != "$(git rev-parse 'HEAD^{tree}')" ] || [ -n "$merging$(git rev-list -1 HEAD --not --remotes=origin)" ]; then
        snapshot=$(git commit-tree --no-gpg-sign -p HEAD ${merging:+-p "$merging"} -m "Unpushed work" "$tree")
        git update-ref refs/optio/snapshot "$snapshot"
        # The task's branch may be deleted before this is restored, so only the base is left out.
        git bundle create --quiet "$HOME/work.bundle" refs/optio/snapshot --not "refs/remotes/origin/$BASE"
        # The bundle holds only pointers to LFS files.
        [ ! -d .git/lfs ] || git lfs push --dry-run origin "$snapshot" | while read -r _ id _; do
            folder=lfs/objects/$(echo "$id" | sed -E 's|(..)(..).*|\1/\2|')
            mkdir -p "$HOME/$folder"
            [ ! -f ".git/$folder/$id" ] || ln -f ".git/$folder/$id" "$HOME/$folder"
        done
    fi
fi

if [ -z "$HAS_WORKTREE" ] && [ -n "$(ls -A)" ]; then
    mv "$PWD" "$HOME/folder"
fi

cd "$HOME"
set --
for path in work.bundle lfs folder $KEEP; do
    [ ! -e "$path" ] || set -- "$@" "$path"
done
[ $# = 0 ] || python3 -IS -m tarfile --create "$ARCHIVE" "$@"

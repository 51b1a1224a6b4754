# Makes the task's worktree: a repo with refs, config and hooks of its own, and the store's objects.

export GIT_LFS_SKIP_SMUDGE=1 # setup.py fetches those files, all at once

fill() {
    git -c checkout.workers=4 -c checkout.thresholdForParallelism=1000 reset --quiet --hard "$1"
}

git init --quiet --initial-branch="$BRANCH"
mkdir -p .git/info
echo "$STORE/objects" >.git/objects/info/alternates
echo "/$TASK_FILE" >>.git/info/exclude
cat >>.git/config <<CONFIG
[remote "origin"]
	url = $REMOTE
	fetch = +refs/heads/*:refs/remotes/origin/*
[branch "$BRANCH"]
	remote = origin
	merge = refs/heads/$BRANCH
CONFIG
git update-ref "refs/remotes/origin/$BASE" "$BASE_SHA"
[ -z "$BRANCH_SHA" ] || git update-ref "refs/remotes/origin/$BRANCH" "$BRANCH_SHA"

if [ -f "$HOME/work.bundle" ]; then
    # See save.sh for what the snapshot's parents mean.
    git fetch --quiet "$HOME/work.bundle" refs/optio/snapshot
    snapshot=$(git rev-parse FETCH_HEAD)
    fill "$snapshot"
    git reset --quiet "$snapshot^1"
    if merging=$(git rev-parse --quiet --verify "$snapshot^2"); then
        git add --all
        echo "$merging" >.git/MERGE_HEAD
    fi
    rm "$HOME/work.bundle"
    [ ! -d "$HOME/lfs" ] || mv "$HOME/lfs" .git/lfs
else
    fill "${BRANCH_SHA:-$BASE_SHA}"
fi

# If the repo tracks a file of this name, Optio's copy must not be committed over it.
[ ! -e "$TASK_FILE" ] || git update-index --skip-worktree "$TASK_FILE"

# What there is to set up, a line for each.
git ls-tree --name-only "$BASE_SHA" .optio/setup.sh .gitmodules
! git grep --quiet filter=lfs -- '*.gitattributes' || echo lfs

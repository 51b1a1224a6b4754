# Commits what the agent left, pushes the branch, and prints its head. delivery.py names the exit codes.

export LC_ALL=C

# Git calls a file unmerged until it is added, even after its markers are gone.
if [ -n "$(git ls-files --unmerged)" ]; then
    case $(git diff --diff-filter=U --check HEAD || true) in *"conflict marker"*)
        echo "A merge was left with conflicts in: $(git diff --name-only --diff-filter=U)"
        exit 10
    esac
fi

[ ! -f "$HOME/.optio/leftovers.json" ] || python3 -IS "$HOME/.optio/leftovers.py"
git add --all || exit 10
if ! git diff --cached --quiet || [ -f .git/MERGE_HEAD ]; then
    git commit --quiet --cleanup=whitespace --file "$HOME/commit-message" || exit 10
fi

if [ -z "$HAS_PULL" ] && git diff --quiet "refs/remotes/origin/$BASE...HEAD"; then
    exit 11
fi

push() {
    # Not left to its hook, which a repo's own hooks may have displaced.
    [ ! -d .git/lfs ] || git lfs push origin HEAD || return
    git push --quiet --no-follow-tags origin "HEAD:refs/heads/$BRANCH"
}

# If a person has pushed meanwhile, their commits are merged in, never overwritten.
if ! refusal=$(push 2>&1); then
    if ! unfetched=$(git fetch --quiet origin "refs/heads/$BRANCH" 2>&1); then
        echo "$refusal"
        case $unfetched in *"find remote ref"*) ;; *) echo "$unfetched" ;; esac # it may show that an outage is to blame
        exit 12
    elif ! git merge-base --is-ancestor FETCH_HEAD HEAD; then
        git merge --quiet --no-edit FETCH_HEAD || exit 12
        push || exit 12
    elif [ "$(git rev-parse FETCH_HEAD)" != "$(git rev-parse HEAD)" ]; then # or only its answer was lost
        echo "$refusal"
        exit 12
    fi
fi
git rev-parse HEAD

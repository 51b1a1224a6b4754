"""What the gateway costs git: one script, run by an agent and then straight against Gitea."""

import subprocess
from collections import defaultdict

from benchmarks.workloads import median_ms
from tests.support.fake_github.bare import ENVIRONMENT
from tests.support.hosts import real_gitea
from tests.support.server import running

FILES = 5000
SCRIPT = """
set -e
timed() {
    name=$1; shift; began=$(date +%s%N)
    git "$@" --quiet 2>/dev/null
    echo "$name $(( $(date +%s%N) - began ))"
}
add() { head -c "$1" /dev/urandom > added; git add added; git commit --quiet -m Add; }
for round in 1 2 3 4 5; do
    timed clone clone --bare "$(git remote get-url origin)" "$TMPDIR/$round.git"
done
for round in 1 2 3 4 5; do
    timed idle_fetch fetch origin
    add 100; timed small_push push origin HEAD
    add 10000000; timed 10mb_push push origin HEAD
    timed fetch_after_10mb_push fetch origin
done
"""


def git_gateway(folder, settings):
    files = {f"dir{n % 50}/file{n}.txt": f"line {n}\n" * 100 for n in range(FILES)}
    with real_gitea(folder / "gitea") as gitea, running(folder, **settings) as server:
        optio = server.client
        task_id = optio.submit(optio.add_repo(gitea, files), SCRIPT)
        optio.wait_for(task_id, "pr_opened", timeout=300)
        url = gitea.create_repo(files).url.replace("://", f"://x-access-token:{gitea.token}@")
        return _medians("gateway", optio.logs(task_id)) | _medians("direct", _run_directly(folder, url))


def _run_directly(folder, url):
    script = f'git clone --quiet "$URL" direct; cd direct; git switch --quiet --create work\n{SCRIPT}'
    env = ENVIRONMENT | {"URL": url, "TMPDIR": str(folder)}
    return subprocess.check_output(["sh", "-c", script], cwd=folder, env=env, text=True).splitlines()


def _medians(way, lines):
    seconds = defaultdict(list)
    for name, nanoseconds in map(str.split, lines):
        seconds[name].append(int(nanoseconds) / 1e9)
    return {f"git_{name}_{way}_ms": median_ms(taken) for name, taken in seconds.items()}

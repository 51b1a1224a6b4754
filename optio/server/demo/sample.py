"""A repo with one bug, the task to fix it, and a script that can stand in for an agent."""

TEST_COMMAND = "python3 -B -m unittest"

FILES = {
    "README.md": f"# stats\n\nA sample repo for Optio's demo. Test it with `{TEST_COMMAND}`.\n",
    ".gitignore": "__pycache__/\n",
    "stats.py": """\
def median(values):
    ordered = sorted(values)
    middle = len(ordered) // 2
    return ordered[middle]
""",
    "test_stats.py": """\
import unittest

from stats import median


class MedianTest(unittest.TestCase):
    def test_odd_count(self):
        self.assertEqual(median([3, 1, 2]), 2)

    def test_even_count(self):
        self.assertEqual(median([4, 1, 3, 2]), 2.5)
""",
}

TITLE = "Fix the median of an even number of values"
PROMPT = f"A test of `median` in stats.py fails. Fix the function, and check it with `{TEST_COMMAND}`."

SCRIPT = f"""\
set -e
echo "I am a script, not a model. Running the tests to see what fails:"
{TEST_COMMAND} || true

echo "With an even count there are two middle values. Taking their mean:"
sed 's|return ordered.*|return (ordered[middle] + ordered[-middle - 1]) / 2|' stats.py > stats.new
mv stats.new stats.py
git --no-pager diff

echo "Running the tests again:"
{TEST_COMMAND}
git commit --all --message "{TITLE}"

cat > "$OPTIO_PULL_REQUEST_FILE" <<'END'
{TITLE}

`median` gave the upper of the two middle values. It now gives their mean.
END
"""

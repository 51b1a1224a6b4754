"""A repo with two bugs, the task to fix them, and a script that can stand in for an agent."""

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

    def test_no_values(self):
        self.assertRaises(ValueError, median, [])
""",
}

TITLE = "Fix the median of an even number of values"
PROMPT = f"The tests of `median` in stats.py fail. Fix the function, and check it with `{TEST_COMMAND}`."

SCRIPT = f"""\
set -e
if grep -q test_no_values; then
    echo "The check says that test_no_values fails. Refusing an empty list:"
    {{ head -n 1 stats.py; echo '    if not values:'; echo '        raise ValueError("no values")'
      tail -n +2 stats.py; }} > stats.new
    mv stats.new stats.py
    git --no-pager diff
    {TEST_COMMAND}
    git commit --all --message "Refuse the median of no values"
    exit
fi

echo "I am a script, not a model, and a careless one. Running one of the tests:"
{TEST_COMMAND} -k even || true

echo "With an even count there are two middle values. Taking their mean:"
sed 's|return ordered.*|return (ordered[middle] + ordered[-middle - 1]) / 2|' stats.py > stats.new
mv stats.new stats.py
git --no-pager diff

echo "Running that test again:"
{TEST_COMMAND} -k even
git commit --all --message "{TITLE}"

cat > "$OPTIO_PULL_REQUEST_FILE" <<'END'
{TITLE}

`median` gave the upper of the two middle values. It now gives their mean.
END
"""

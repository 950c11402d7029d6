import pytest

from parbo.usercode.shell import outputs


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("train 2>&1 | tee -a log.txt; a >b.csv", ["/cwd/log.txt", "/cwd/b.csv"]),
        ('echo 1 >> "$(dirname "$0")/a.csv"', ["/my project/a.csv"]),
        (
            'HERE="$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)"\nmv a "$HERE/b"',
            ["/my project/b"],
        ),
        ('cd "$(dirname "$0")/.."\nif true; then sed -i s/a/b/ \\\n a.py; fi', ["/a.py"]),
        ('cp config.yaml "$1/config.yaml"', []),
        ("a | tee b > /dev/null; cp c d 2>&1", ["/dev/null", "/cwd/b", "/cwd/d"]),
        ("[ -f a.yaml ] || cp default.yaml a.yaml; cp -t out b.yaml", []),
        ("if [ ! -f a.csv ]; then echo x > a.csv; fi\necho 1 >> a.csv", ["/cwd/a.csv"]),
        ("(cd /project && git log);\ncp /project/a.yaml a.yaml", []),
        ("pushd /project; popd; cp /project/a.yaml a.yaml", []),
        ('cd "$OUT"; cp ../config.yaml config.yaml', []),
        ('echo "using -> config.yaml"  # > other.yaml', []),
        ("sed s/a/b/ config.yaml; cat < config.yaml; echo 'open", []),
    ],
)
def test_only_paths_that_are_surely_written_are_outputs(code, expected):
    assert list(outputs(code, "/cwd", "/my project/run.sh")) == expected

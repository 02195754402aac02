import re
import subprocess
from pathlib import Path

from tests.support.needs import program

CHECKOUT = Path(__file__).parents[2]
INFRA = CHECKOUT / "infra"


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def test_the_prometheus_rules_fire_when_they_should():
    run(program("promtool", "prometheus"), "test", "rules", Path(__file__).with_name("rules_test.yml"))


def test_the_docs_and_the_rules_name_the_metrics_that_there_are():
    def names(*files):
        return {
            name for file in files for name in re.findall(r"\b(?:wanledger|ebpf_exporter)_[a-z_]+", file.read_text())
        }

    defined = names(*(path for folder in ("core", "sensors") for path in (CHECKOUT / folder).rglob("metrics.py")))
    assert len(defined) > 20
    assert defined - names(*(CHECKOUT / "docs").glob("*.md")) == set()
    assert names(INFRA / "prometheus" / "rules.yml") - defined == set()

"""Reading JUnit reports as real runners write them, and comparing one with a baseline."""

import tracemalloc

import pytest

from orxtra.checks.tests.comparing import compare
from orxtra.checks.tests.junit import read_junit
from orxtra.checks.tests.report import Case, Report, ReportError, Status
from orxtra.checks.tests.running import tidied


@pytest.fixture
def read(tmp_path):
    def read(cases, whole=None, encoding="utf-8"):
        (tmp_path / "report.xml").write_text(whole or f"<testsuite>{cases}</testsuite>", encoding=encoding)
        return tidied(read_junit([tmp_path / "report.xml"]), tmp_path).cases

    return read


@pytest.mark.parametrize(
    "broken, mended",
    [
        (
            '<testcase classname="" name="tests.test_b"><error message="collection failure">E   b</error></testcase>',
            '<testcase classname="tests.test_b" name="test_half"/>',
        ),
        (
            '<testcase classname="Test suite failed to run" name="b.test.js" file="b.test.js"><error/></testcase>' * 2,
            '<testcase classname=" half" name=" half" file="b.test.js"/>',
        ),
        (
            '<testcase classname="b.test.ts" name="b.test.ts"><failure message="Cannot find b"/></testcase>',
            '<testcase classname="b.test.ts" name="half"/>',
        ),
        (
            '<testcase classname="" name="TestMain"><failure>FAIL&#x9;m/b [build failed]</failure></testcase>',
            '<testcase classname="m/b" name="TestHalf"/>',
        ),
    ],
    ids=["pytest", "jest", "vitest", "gotestsum"],
)
def test_a_file_that_did_not_load_must_give_tests(read, broken, mended):
    other = '<testcase classname="other" name="one"/>'
    baseline = Report(read(broken + other))

    def faults(cases, known_failures=False):
        return [each.fault for each in compare(baseline, Report(read(cases + other)), known_failures=known_failures)]

    assert faults(mended) == []
    assert faults("") == faults("", known_failures=True) == ["missing"]
    assert faults(mended.replace("/>", "><skipped/></testcase>")) == ["missing"]
    assert (faults(broken), faults(broken, known_failures=True)) == (["failed"], [])


def report(statuses, **more):
    """`ap af` is two tests that are both named a, of which one passed and one failed. `a1p` is a case of a."""
    named = {"p": "passed", "f": "failed", "s": "skipped", "c": "skipped_by_code", "n": "not_run"}
    return Report(tuple(Case(each[:-1], Status(named[each[-1]]), group=each[0]) for each in statuses.split()), **more)


@pytest.mark.parametrize(
    "before, now, strictly, with_known_failures",
    [
        ("ap bf cs", "ap bp cs dp es", [], []),
        ("ap bf", "ap bf", ["failed b"], []),
        ("ap bf", "af bp", ["failed a"], ["failed a"]),
        ("ap", "ap bf", ["failed b"], ["failed b"]),
        ("ap bf", "ap bs", ["skipped b"], ["skipped b"]),
        ("ap bs", "ap", ["missing b"], ["missing b"]),
        ("ap af", "ap", ["missing a"], ["missing a"]),
        ("ap af", "af af", ["failed a", "failed a"], ["failed a"]),
        ("af ap", "ap af", ["failed a"], ["failed a"]),
        ("a1p a2p", "a1p a3p a4p", [], []),
        ("a1p a2s a3p", "a1p a2p a3s a4p", [], []),
        ("a1p a2s", "a1c a2p a3p", ["skipped a1"], ["skipped a1"]),
        ("a1p a2s", "a1s a2p", ["skipped a1"], ["skipped a1"]),
        ("a1p", "a1p a2s", [], []),
        ("a1p a2p", "a3p", ["missing a2"], ["missing a2"]),
        ("a1p a2p", "a3p a4s", ["skipped a4"], ["skipped a4"]),
        ("a1p a2f", "a3p a4f", ["failed a4"], ["failed a4"]),
        ("a1p a2f", "a1p a4f", ["failed a4"], []),
        ("a1p a2f", "a1p a2f a3f", ["failed a2", "failed a3"], ["failed a3"]),
        ("a1p", "b1p", ["missing a1"], ["missing a1"]),
        ("ap", "ap bn", ["missing b"], ["missing b"]),
        ("an bn cn", "as bc cf", ["skipped b", "failed c"], ["skipped b", "failed c"]),
    ],
)
def test_each_test_is_compared_with_the_baseline(before, now, strictly, with_known_failures):
    for known_failures, expected in ((False, strictly), (True, with_known_failures)):
        problems = compare(report(before), report(now), known_failures=known_failures)
        assert [f"{each.fault} {each.name}" for each in problems] == expected


@pytest.mark.parametrize(
    "before, now, exit_code, faults",
    [
        ("ppf", "p", 0, []),
        ("p", "ffp", 0, []),
        ("ppf", "ppf", 1, []),
        ("p", "ppf", 1, ["failed"]),
        ("p", "fp", 1, ["failed"]),
        ("pf", "fp", 1, ["failed"]),
    ],
)
def test_records_of_one_name_may_be_tries_but_hide_no_failure(read, before, now, exit_code, faults):
    def records(letters):
        return read("".join(f"<testcase name='a'>{'<failure/>' * (each == 'f')}</testcase>" for each in letters))

    problems = compare(Report(records(before)), Report(records(now), exit_code=exit_code), known_failures=True)
    assert [each.fault for each in problems] == faults


@pytest.mark.parametrize("title", ["test_a[{}]", "sums(int)[{}]", "[1] {}", "TestA/{}"])
def test_the_cases_of_a_parametrized_test_are_known_in_any_report(read, title):
    before, now = (Report(read(f'<testcase classname="c" name="{title.format(value)}"/>')) for value in "xy")
    assert compare(before, now, known_failures=False) == []


@pytest.mark.parametrize(
    "before, now, faults",
    [
        (report("ap"), report("ap", exit_code=1), ["exited"]),
        (report("af", exit_code=1), report("ap", exit_code=1), ["exited"]),
        (report("", exit_code=1), report("ap", exit_code=1), ["exited"]),
        (report("ap", exit_code=2), report("ap", exit_code=1), []),
        (report("ap", exit_code=2), report("ap", exit_code=1, errors={"late": "lost"}), ["failed"]),
        (report("af", exit_code=1, errors={"late": ""}), report("ap", exit_code=1, errors={"late": "lost"}), []),
    ],
)
def test_a_green_report_of_a_run_that_failed_is_no_pass_unless_it_was_so_before(before, now, faults):
    assert [each.fault for each in compare(before, now, known_failures=False)] == faults


def test_a_stored_baseline_that_knows_no_groups_still_matches():
    assert compare(Report((Case("a1", Status.PASSED),)), report("a1p a2p"), known_failures=False) == []


def test_other_xml_beside_reports_is_passed_over(tmp_path):
    (tmp_path / "failsafe-summary.xml").write_text("<failsafe-summary><completed>1</completed></failsafe-summary>")
    (tmp_path / "TEST-a.xml").write_text('<testsuite><testcase classname="shop.Till" name="adds"/></testsuite>')
    assert [case.name for case in read_junit(sorted(tmp_path.iterdir())).cases] == ["shop.Till::adds"]


def test_a_message_loses_its_listing_its_frames_and_the_worktrees_path(read, tmp_path):
    python, script = read(f"""
        <testcase name="a"><failure message="assert 7 == 10">def test():\n&gt; assert f()\nE   assert 7 == 10</failure>
        <system-out>noise</system-out></testcase>
        <testcase name="{tmp_path}/b"><failure message="no">no {tmp_path}/x\n    at run (x.js:1:2)</failure></testcase>
    """)
    assert (python.message, script.name, script.message) == ("assert 7 == 10", "b", "no x")


def test_a_failure_outside_any_test_counts_and_one_that_a_rerun_mended_does_not(read):
    cases = read('<error message="setup"/><testcase name="a"><flakyFailure/></testcase><testcase time="0"/>')
    assert [case.status for case in cases] == ["failed", "passed"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_byte_order_mark_is_understood(read, encoding):
    assert read('<testcase name="menú"/>', encoding=encoding) == (Case("menú", Status.PASSED),)


@pytest.mark.parametrize(
    "text, cause",
    [
        ('<!DOCTYPE a [<!ENTITY b "c">]><testsuite name="&b;"/>', "entity 'b'"),
        ('<testsuite><testcase name="a"/>', "not valid XML: no element found: line 1"),
        ("<html/>", "begins with <html>"),
        ("<testsuite>" * 1000, "nested"),
    ],
    ids=["entity", "cut off", "other XML", "deep"],
)
def test_what_is_no_report_is_refused(read, text, cause):
    with pytest.raises(ReportError, match=cause):
        read("", text)


def test_memory_does_not_grow_with_what_tests_print(tmp_path):
    noise = "a line of output\n" * 1_000_000
    text = f'<testsuite><testcase name="a"><failure>{noise}</failure><system-out>{noise}</system-out></testcase>'
    (tmp_path / "report.xml").write_text(f"{text}</testsuite>")
    tracemalloc.start()
    try:
        [case] = tidied(read_junit([tmp_path / "report.xml"]), tmp_path).cases
        assert tracemalloc.get_traced_memory()[1] < 8_000_000 and len(case.message) <= 1100
    finally:
        tracemalloc.stop()

"""Files, folders, standard input and --check."""

import subprocess

from driver import TENSORC

MESSY, TIDY = "const A = 1;\nconst  B=2;", "const A = 1;\nconst B = 2;\n"


def filtered(text, *options):
    command = [TENSORC, "fmt", "-", *options]
    return subprocess.run(command, input=text, capture_output=True, text=True, check=False)


def test_check_names_the_place_and_writes_nothing(folder):
    (folder / "messy.tsr").write_text(MESSY)
    (folder / "tidy.tsr").write_text(TIDY)
    message = folder.refuses("fmt", "--check", "messy.tsr", "tidy.tsr")
    assert message.startswith("messy.tsr:2:7: ") and "tidy.tsr" not in message
    assert (folder / "messy.tsr").read_text() == MESSY


def test_standard_input_is_filtered():
    assert filtered(MESSY).stdout == TIDY
    assert [filtered(text, "--check").returncode for text in (TIDY, MESSY)] == [0, 1]
    broken = filtered("const A = ;")
    assert (broken.returncode, broken.stdout) == (1, "")
    assert broken.stderr.startswith("<stdin>:1:11: error: E1003")


def test_one_bad_file_does_not_stop_the_others(folder):
    (folder / "broken.tsr").write_text("kernel  k( {")
    (folder / "messy.tsr").write_text(MESSY)
    message = folder.refuses("fmt", "broken.tsr", "absent.tsr", "messy.tsr")
    assert "broken.tsr:1:" in message and "cannot read 'absent.tsr'" in message
    assert (folder / "broken.tsr").read_text() == "kernel  k( {"
    assert (folder / "messy.tsr").read_text() == TIDY


def test_a_folder_stands_for_its_visible_programs(folder):
    expected = {"a.tsr": TIDY, "in/b.tsr": TIDY, ".hidden/c.tsr": MESSY, "d.txt": MESSY}
    for name in expected:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(MESSY)
    (folder / "in/loop").symlink_to("..")
    folder.tensorc("fmt", ".")
    assert {name: (folder / name).read_text() for name in expected} == expected


def test_links_and_permissions_stay_and_a_tidy_file_is_not_touched(folder):
    file = folder / "a.tsr"
    file.write_text(MESSY)
    file.chmod(0o750)
    (folder / "link.tsr").symlink_to("a.tsr")
    folder.tensorc("fmt", "link.tsr")
    written = file.stat()
    assert (folder / "link.tsr").is_symlink() and file.read_text() == TIDY
    assert written.st_mode & 0o777 == 0o750
    folder.tensorc("fmt", "a.tsr")
    assert (file.stat().st_ino, file.stat().st_mtime_ns) == (written.st_ino, written.st_mtime_ns)


def test_sizes_beyond_the_limit_are_refused():
    nested = "fn f() {" + "if a {" * 200 + "a;" * 20_000 + "}" * 201
    assert "E1005: formatted, this file would be over 4 MiB" in filtered(nested).stderr
    assert "E1005: a source file holds at most 4 MiB" in filtered(" " * (5 << 20)).stderr

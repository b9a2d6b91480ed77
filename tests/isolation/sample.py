"""A repository with awkward files, and a script that changes them in every way that there is."""

EVERY_KIND_OF_CHANGE = r"""
printf 'more\r\n' >> crlf.txt; printf '\000\377' > binary.bin; chmod +x script.sh; echo changed > private.txt
rm gone/only.txt; rmdir gone; ln -s crlf.txt link; mkdir -p new/deep; echo x > "new/deep/ä \"b\"
c"; rm was-file; mkdir was-file; echo x > was-file/inside; rm -r was-folder; echo x > was-folder
echo more >> draft.txt; echo more >> tracked.log
"""


def fill(project, keys, attributes="* text=auto\n"):
    for name in ("script.sh", "gone/only.txt", "was-file", "was-folder/inside", "private.txt", "tracked.log"):
        project.write(name, "text\n")
    project.write(".gitattributes", attributes)
    project.write("change.sh", EVERY_KIND_OF_CHANGE)
    (project.folder / "crlf.txt").write_bytes(b"one\r\ntwo\r\n")
    (project.folder / "private.txt").chmod(0o600)
    project.workflow(keys)
    project.commit_all()
    project.write(".gitignore", "*.log\n")
    project.write("draft.txt", "untracked\n")
    project.write("ignored.log", "mine\n")

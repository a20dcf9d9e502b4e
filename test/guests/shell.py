"""The file commands of shell.ts. Paths are relative to an open directory, so they reach WASI untouched."""

import os
import sys
import time

cwd = os.open("/", os.O_RDONLY | os.O_DIRECTORY)
FLAGS = {
    "write": os.O_WRONLY | os.O_CREAT | os.O_TRUNC,
    "append": os.O_WRONLY | os.O_CREAT | os.O_APPEND,
    "resize": os.O_WRONLY,
    "cd": os.O_RDONLY | os.O_DIRECTORY,
}


def with_file(command, path, rest):
    global cwd
    fd = os.open(path, FLAGS.get(command, os.O_RDONLY), dir_fd=cwd)
    match command:
        case "cd":
            cwd = fd
            return
        case "cat":
            print(os.read(fd, 65536).decode(), end="")
        case "resize":
            os.ftruncate(fd, int(rest))
        case "ftouch":
            os.utime(fd)
        case _:
            os.write(fd, f"{rest}\n".encode())
    os.close(fd)


def run(line):
    command, first, rest = [*line.split(" ", 2), ""][:3]
    match command:
        case "env":
            print(os.environ.get(first, "(unset)"))
        case "repeat":
            for number in range(int(first)):
                run(rest.replace("#", str(number)))
        case "await":
            while not os.access(first, os.F_OK, dir_fd=cwd):
                time.sleep(0.005)
        case "mkdir" | "rmdir":
            getattr(os, command)(first, dir_fd=cwd)
        case "rm":
            os.unlink(first, dir_fd=cwd)
        case "mv":
            os.rename(first, rest, src_dir_fd=cwd, dst_dir_fd=cwd)
        case "ln":
            # Under WASI, os.link does not follow a link as shell.ts does.
            os.stat(first)
            os.link(first, rest)
        case "ls":
            print(*(name for name in os.listdir(first) if name != "script"))
        case "symlink":
            os.symlink(first, rest, dir_fd=cwd)
        case "touch":
            os.utime(first, dir_fd=cwd)
        case _:
            with_file(command, first, rest)


for argument in sys.argv[1:]:
    try:
        run(argument)
    except OSError as error:
        print("errno", error.errno)

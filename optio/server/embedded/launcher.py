"""Becomes a program that is not root, and that gets a signal when Optio dies.

Run as `python -IS launcher.py PARENT_PID SIGNAL PROGRAM...`, since this work is unsafe between the fork
and the exec of a process with threads.
"""

import ctypes
import os
import pwd
import sys

PR_SET_PDEATHSIG, PR_SET_SECUREBITS, PR_SET_NO_NEW_PRIVS, PR_CAP_AMBIENT = 1, 28, 38, 47
PR_CAP_AMBIENT_RAISE = 2
SECBIT_NO_SETUID_FIXUP = 4
CAP_DAC_OVERRIDE = 1
CAPABILITY_VERSION_3 = 0x20080522
CLONE_NEWUSER = 0x10000000

libc = ctypes.CDLL(None, use_errno=True)


def check(result: int) -> None:
    if result != 0:
        raise OSError(os.strerror(ctypes.get_errno()))


def prctl(option: int, first: int, second: int = 0) -> None:
    check(libc.prctl(option, *map(ctypes.c_ulong, (first, second, 0, 0))))


def become(user: pwd.struct_passwd) -> None:
    """Of root's powers keep only the one to open files: the programs and the data lie in root's folders."""
    header, sets = (ctypes.c_uint32 * 2)(CAPABILITY_VERSION_3, 0), (ctypes.c_uint32 * 6)()
    check(libc.capget(header, sets))
    sets[2] = 1 << CAP_DAC_OVERRIDE  # the inheritable set
    check(libc.capset(header, sets))
    prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, CAP_DAC_OVERRIDE)
    prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP)  # else access(2) would not count that power
    prctl(PR_SET_NO_NEW_PRIVS, 1)
    os.setgroups([])
    os.setgid(user.pw_gid)
    os.setuid(user.pw_uid)


def pose_as(user: pwd.struct_passwd) -> None:
    """For a root that cannot change its id, as in a rootless container: a user namespace renames it."""
    maps = {"setgroups": "deny", "uid_map": f"{user.pw_uid} 0 1", "gid_map": f"{user.pw_gid} {os.getgid()} 1"}
    check(libc.unshare(CLONE_NEWUSER))
    for name, text in maps.items():
        os.write(os.open(f"/proc/self/{name}", os.O_WRONLY), text.encode())


def leave_root() -> None:
    nobody = pwd.getpwnam("nobody")
    try:
        become(nobody)
    except OSError:
        pose_as(nobody)


def main(parent: str, signal: str, *argv: str) -> None:
    if sys.platform == "linux":
        if os.geteuid() == 0:
            try:
                leave_root()
            except (OSError, KeyError) as error:
                sys.exit(f"Could not change from root to `nobody` ({error}). Run Optio as an ordinary user.")
        prctl(PR_SET_PDEATHSIG, int(signal))  # last, because a change of user clears it
    if os.getppid() == int(parent):
        os.execve(argv[0], argv, {**os.environ, "USER": pwd.getpwuid(os.geteuid()).pw_name})


if __name__ == "__main__":
    main(*sys.argv[1:])

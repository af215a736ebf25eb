"""Python processes that start with the libraries loaded, which takes half the time.

``popen`` asks a server, which has imported the libraries and nothing of this project, for a fork. That is a
real process and the caller's own child, with its own settings, connections and signals.
"""

import atexit
import ctypes
import gc
import importlib
import inspect
import os
import pickle
import runpy
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from functools import cache

# None of them may read Django's settings as it loads.
LIBRARIES = """
    babel.dates babel.numbers cryptography.fernet environ idna numpy openpyxl phonenumbers psycopg rapidfuzz
    rich.progress sqlparse tablib xlrd
    django.contrib.admin django.contrib.auth.password_validation django.contrib.postgres.fields
    django.core.management.commands.migrate django.core.management.commands.shell django.core.wsgi
    django.db.backends.postgresql.base django.template.backends.django django.test django.views.generic
"""
PLAIN_OPTIONS = {"stdin", "stdout", "stderr", "text", "cwd"}
PR_SET_CHILD_SUBREAPER = 36
LONGEST_REQUEST = 1 << 20


def popen(words, env, **options):
    """As ``subprocess.Popen``. A Python script of this interpreter, with plain options, is forked."""
    words = list(map(str, words))
    is_script = words[0] == sys.executable and words[1].endswith(".py")
    is_forked = is_script and sys.platform == "linux" and options.keys() <= PLAIN_OPTIONS
    return (Fork if is_forked else subprocess.Popen)(words, env=env, **options)


class Fork(subprocess.Popen):
    def _execute_child(self, *arguments):
        given = inspect.signature(super()._execute_child).bind(*arguments).arguments
        pipes = [
            given[name] for name in ("p2cread", "p2cwrite", "c2pread", "c2pwrite", "errread", "errwrite")
        ]
        streams = [n if given == -1 else given for n, given in enumerate([pipes[0], pipes[3], pipes[5]])]
        request = given["args"][1:], given["env"], os.path.abspath(given["cwd"] or ".")
        line = server()
        with adopting_orphans():
            socket.send_fds(line, [pickle.dumps(request)], streams)
            self.pid = int(line.recv(20))
        self._child_created = True
        self._close_pipe_fds(*pipes)


@cache
def server():
    """The line to it. It ends when that is closed."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    env = {name: value for name, value in os.environ.items() if name != "DJANGO_SETTINGS_MODULE"}
    env["OPENBLAS_NUM_THREADS"] = "1"  # numpy's threads would not come along into a fork
    env.pop("PYTHONPATH", None)
    with theirs:
        process = subprocess.Popen([sys.executable, "-P", __file__], stdin=theirs, env=env)
    atexit.register(process.wait)
    atexit.register(ours.close)
    return ours


@contextmanager
def adopting_orphans():
    """Meanwhile, a descendant whose parent ends becomes this process's child."""
    prctl = ctypes.CDLL(None).prctl
    prctl(PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1))
    try:
        yield
    finally:
        prctl(PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(0))


def serve():
    """Returns only in a fork, with what it is to run. Its parent has ended before the reply."""
    for name in LIBRARIES.split():
        with suppress(ModuleNotFoundError):  # whoever needs it will say so
            importlib.import_module(name)
    gc.freeze()
    with socket.socket(fileno=os.dup(0)) as line:
        while True:
            request, streams, *_ = socket.recv_fds(line, LONGEST_REQUEST, 3)
            if not request:
                os._exit(0)
            reading, writing = os.pipe()
            if not (parent := os.fork()):
                if pid := os.fork():
                    os.write(writing, b"%d" % pid)
                    os._exit(0)
                for number, stream in enumerate(streams):
                    os.dup2(stream, number)
            else:
                os.waitpid(parent, 0)
                line.send(os.read(reading, 20))
            for descriptor in (reading, writing, *streams):
                os.close(descriptor)
            if not parent:
                return pickle.loads(request)


def run(words, env, folder):
    """Do what the interpreter does at its start."""
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(env)
    sys.argv, sys.dont_write_bytecode = words, bool(env.get("PYTHONDONTWRITEBYTECODE"))
    more = filter(None, env.get("PYTHONPATH", "").split(os.pathsep))
    sys.path[:0] = os.path.dirname(os.path.abspath(words[0])), *more
    sys.stdin, sys.stdout = os.fdopen(0, closefd=False), os.fdopen(1, "w", closefd=False)
    sys.stderr = os.fdopen(2, "w", buffering=1, errors="backslashreplace", closefd=False)
    atexit.register(gc.freeze)  # or the last collections would copy every page
    runpy.run_path(words[0], run_name="__main__")


if __name__ == "__main__":
    run(*serve())

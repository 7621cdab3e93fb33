"""A real PostgreSQL server. The fixture `postgres` gives a test an empty database on it."""

import signal
import subprocess
from itertools import count

from support.servers import AS_USER, Server, program

PASSWORD = "quince-and-medlar"


class Postgres(Server):
    """`url` and `run` reach the database that `fresh` made last."""

    def __init__(self):
        super().__init__()
        self._bin = program("postgres", "Debian has it as postgresql", "/usr/lib/postgresql/*/bin").parent
        self._database, self._numbers = "postgres", count()

    def __exit__(self, *_):
        if self.process:  # so that it gives back its shared memory
            self.process.send_signal(signal.SIGQUIT)
            self.process.wait()
            self.process = None
        super().__exit__()

    @property
    def url(self):
        return f"postgresql://reactor:{PASSWORD}@127.0.0.1:{self.port}/{self._database}"

    def connect(self, **options):
        import psycopg

        return psycopg.connect(self.url, connect_timeout=30, **options)

    def run(self, statement, parameters=None):
        """Commits, and gives the rows if there are any."""
        with self.connect(autocommit=True) as connection:
            cursor = connection.execute(statement, parameters)
            return cursor.fetchall() if cursor.description else None

    def fresh(self):
        self.start()
        name = f"test_{next(self._numbers)}"
        self.run(f"create database {name}")
        self._database = name
        return self

    def prepare(self):
        (self.folder / "password").write_text(PASSWORD)
        made = ["--no-sync", "--no-locale", "-E", "UTF8", "-A", "password", "--pwfile", "password", "-U", "reactor"]
        command = [self._bin / "initdb", *made, "data"]
        subprocess.run(command, cwd=self.folder, check=True, stdout=subprocess.DEVNULL, **AS_USER)

    def spawn(self, **streams):
        # What it wrote outlives a kill without fsync, since the machine stays up.
        settings = {"listen_addresses": "127.0.0.1", "port": self.port, "unix_socket_directories": "", "fsync": "off"}
        settings |= {"shared_buffers": "16MB", "dynamic_shared_memory_type": "mmap", "autovacuum": "off", "jit": "off"}
        flags = [f"--{name}={value}" for name, value in settings.items()]
        return subprocess.Popen([self._bin / "postgres", "-D", "data", *flags], **streams, **AS_USER)

    def answers(self):
        import psycopg

        try:
            return self.run("select 1")
        except psycopg.OperationalError:
            return False

"""A real IMAP server, with one account. The fixture `dovecot` gives a test an empty mailbox on it."""

import grp
import imaplib
import socket
import subprocess
from contextlib import suppress
from itertools import count

from support.certificates import self_signed
from support.servers import USER, Server, free_port, program

PASSWORD = 'pâté "de" campagne'
_CONFIG = """
base_dir = {folder}/run
state_dir = {folder}/run
log_path = /dev/stderr
protocols = imap
listen = 127.0.0.1
ssl_cert = <{folder}/tls.pem
ssl_key = <{folder}/tls.key
auth_failure_delay = 0
mail_fsync = never
first_valid_uid = 1
mail_location = sdbox:{folder}/mail/%n
default_login_user = {user}
default_internal_user = {user}
default_internal_group = {group}
passdb {{
  driver = passwd-file
  args = {folder}/users
}}
userdb {{
  driver = static
  args = uid={uid} gid={gid} home={folder}/mail/%n
}}
service anvil {{
  chroot =
  unix_listener anvil-auth-penalty {{
    mode = 0
  }}
}}
service imap-login {{
  chroot =
  inet_listener imap {{
    port = {port}
  }}
  inet_listener imaps {{
    port = {tls_port}
  }}
}}
"""


class Dovecot(Server):
    """`url` and `session` are for the account that `fresh` made last. Its certificate is `folder / "tls.pem"`."""

    def __init__(self):
        super().__init__()
        self._program = program("dovecot", "Debian has it as dovecot-imapd", "/usr/sbin")
        self.tls_port, self._numbers = free_port(), count()

    @property
    def url(self):
        return f"imap://{self.user}@127.0.0.1:{self.port}"

    def fresh(self):
        self.start()
        self.user = f"desk{next(self._numbers)}@example.org"
        return self

    def session(self):
        client = imaplib.IMAP4("127.0.0.1", self.port)
        client.authenticate("PLAIN", lambda _: f"\0{self.user}\0{PASSWORD}".encode())
        return client

    def deliver(self, *mails, mailbox="INBOX"):
        with self.session() as client:
            client.create(mailbox)
            for mail in mails:
                assert client.append(mailbox, None, None, mail)[0] == "OK"

    def prepare(self):
        self_signed(self.folder, "127.0.0.1")
        (self.folder / "users").write_text("".join(f"desk{n}@example.org:{{PLAIN}}{PASSWORD}\n" for n in range(100)))
        names = {
            "user": USER.pw_name,
            "group": grp.getgrgid(USER.pw_gid).gr_name,
            "uid": USER.pw_uid,
            "gid": USER.pw_gid,
        }
        ports = {"port": self.port, "tls_port": self.tls_port}
        (self.folder / "dovecot.conf").write_text(_CONFIG.format(folder=self.folder, **names, **ports))

    def spawn(self, **streams):
        (self.folder / "run/master.pid").unlink(missing_ok=True)
        return subprocess.Popen([self._program, "-F", "-c", self.folder / "dovecot.conf"], **streams)

    def answers(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port), 30) as probe:
            return probe.recv(4) == b"* OK"
        return False

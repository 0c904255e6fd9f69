"""Real Redis and Chroma servers on loopback, which a test or a benchmark can kill, hang, empty and restart."""

import asyncio
import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from unittest import SkipTest
from urllib.parse import quote

import redis

from context_mode.errors import ContextModeError

HOST = "127.0.0.1"
RESERVED_PORTS = 200
_reservations = []


def free_port():
    """Returns a port that nothing else will take before its server starts, or while that server restarts.

    It lies below the ports that the system hands out. A UDP socket of the same number reserves it among test processes.
    """
    while True:
        port = random.SystemRandom().randrange(12_000, 32_000)
        reservation = socket.socket(type=socket.SOCK_DGRAM)
        try:
            reservation.bind((HOST, port))
            socket.create_server((HOST, port)).close()
        except OSError:
            reservation.close()
            continue
        _reservations.append(reservation)
        if len(_reservations) > RESERVED_PORTS:
            _reservations.pop(0).close()
        return port


def program(name):
    """Its path. Without it a test skips, but in CI nothing may."""
    if found := shutil.which(name, path=os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])):
        return found
    raise (RuntimeError if os.environ.get("CI") else SkipTest)(f"{name} is not installed")


def wait_until(condition, what, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(0.02)


class Server:
    """What it acknowledged survives `kill` and `start`. `empty` loses it."""

    def __init__(self):
        self.port = free_port()
        self.folder = None
        self.process = None

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="context-mode-"))
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self.folder, ignore_errors=True)

    def start(self):
        if self.process:
            return
        with (self.folder / "log").open("w") as log:
            self.process = subprocess.Popen(
                self.command(), cwd=self.folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        wait_until(lambda: self.process.poll() is not None or self.is_ready(), type(self).__name__)
        if self.process.poll() is not None:
            raise RuntimeError(f"{type(self).__name__} did not start:\n{(self.folder / 'log').read_text()}")

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()
            self.process = None

    def hang(self):
        self.process.send_signal(signal.SIGSTOP)
        os.waitpid(self.process.pid, os.WUNTRACED)

    def resume(self):
        self.process.send_signal(signal.SIGCONT)


class RedisServer(Server):
    """With `cluster`, a node that serves every slot, or the range `slots`."""

    def __init__(self, *, password=None, tls=False, cluster=False, slots=(0, 16383), certificate_of=None):
        super().__init__()
        self.password, self.tls, self.cluster, self.slots = password, tls, cluster, slots
        self.bus_port = free_port()
        self.certificate_of = certificate_of

    @property
    def url(self):
        scheme = ("rediss" if self.tls else "redis") + ("+cluster" if self.cluster else "")
        login = f":{quote(self.password, safe='')}@" if self.password else ""
        trust = f"?ssl_ca_certs={self.folder / 'cert.pem'}" if self.tls else ""
        return f"{scheme}://{login}{HOST}:{self.port}{trust}"

    def send(self, *command):
        """One command, straight to this node."""
        with redis.Redis.from_url(self.url.replace("+cluster", ""), socket_timeout=5, retry=None) as client:
            return client.execute_command(*command)

    def empty(self):
        self.send("FLUSHALL")

    def start(self):
        super().start()
        if self.cluster and self.slots and not self.send("CLUSTER", "SLOTS"):
            self.send("CLUSTER", "ADDSLOTS", *range(self.slots[0], self.slots[1] + 1))
        if self.cluster and self.slots == (0, 16383):
            self.wait_for_cluster()

    def follow(self, primary):
        """Becomes its replica, and waits for its data."""
        if self.cluster:
            self.send("CLUSTER", "MEET", HOST, primary.port, primary.bus_port)
            name = primary.send("CLUSTER", "MYID")
            wait_until(lambda: name.decode() in str(self.send("CLUSTER", "SHARDS")), "the nodes to meet")
            self.send("CLUSTER", "REPLICATE", name)
        else:
            self.send("REPLICAOF", HOST, primary.port)
        wait_until(lambda: self.send("INFO").get("master_link_status") == "up", "the replica")

    def wait_for_cluster(self):
        wait_until(lambda: "cluster_state:ok" in str(self.send("CLUSTER", "INFO")), "the cluster")

    def command(self):
        options = {"bind": HOST, "port": self.port, "save": "", "appendonly": "yes", "appendfsync": "no"}
        options["repl-diskless-sync-delay"] = 0
        if self.password:
            options |= {"requirepass": self.password, "masterauth": self.password}
        if self.cluster:
            options |= {"cluster-enabled": "yes", "cluster-port": self.bus_port, "cluster-announce-ip": HOST}
        if self.tls:
            self._certify()
            options |= {"port": 0, "tls-port": self.port, "tls-auth-clients": "no", "tls-replication": "yes"}
            options |= {"tls-cert-file": "cert.pem", "tls-key-file": "key.pem", "tls-ca-cert-file": "cert.pem"}
            options |= {"tls-cluster": "yes"} if self.cluster else {}
        return [program("redis-server"), *(part for name in options for part in (f"--{name}", str(options[name])))]

    def is_ready(self):
        try:
            return self.send("PING")
        except redis.RedisError:
            return False

    def _certify(self):
        for name in ("cert.pem", "key.pem") if self.certificate_of else ():
            shutil.copy(self.certificate_of.folder / name, self.folder)
        if not (self.folder / "cert.pem").exists():
            request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout key.pem -out cert.pem"
            subject = f"-days 2 -subj /CN=test -addext subjectAltName=IP:{HOST}"
            command = [program("openssl"), *request.split(), *subject.split()]
            subprocess.run(command, cwd=self.folder, check=True, capture_output=True)


class Sentinel(RedisServer):
    """It watches `primary` under the name `main`, and needs no other Sentinel's vote."""

    def __init__(self, primary, *, password=None, epoch=0):
        super().__init__(password=password, tls=primary.tls, certificate_of=primary)
        self.primary, self.epoch = primary, epoch

    def command(self):
        lines = [f"monitor main {HOST} {self.primary.port} 1", "down-after-milliseconds main 1000"]
        lines += ["failover-timeout main 2000", f"config-epoch main {self.epoch}"]
        lines += [f"auth-pass main {self.primary.password}"] if self.primary.password else []
        (self.folder / "sentinel.conf").write_text("".join(f"sentinel {line}\n" for line in lines))
        server, *options = super().command()
        return [server, "sentinel.conf", "--sentinel", *options]


class ChromaServer(Server):
    @property
    def url(self):
        return f"http://{HOST}:{self.port}"

    def empty(self):
        self.kill()
        shutil.rmtree(self.folder / "data")
        self.start()

    def command(self):
        chroma = "import sys, chromadb_rust_bindings as chroma; chroma.cli(['chroma', *sys.argv[1:]])"
        return [sys.executable, "-c", chroma, "run", "--path", "data", "--host", HOST, "--port", str(self.port)]

    def is_ready(self):
        try:
            with socket.create_connection((HOST, self.port), timeout=5) as connection:
                connection.sendall(b"GET /api/v2/heartbeat HTTP/1.0\r\n\r\n")
                return b" 200 " in connection.recv(64)
        except OSError:
            return False


async def eventually(attempt, seconds=30):
    """The first true result of `await attempt()`. Until there is one, the proxy's own errors are tried again."""
    async with asyncio.timeout(seconds):
        while True:
            with suppress(ContextModeError):
                if result := await attempt():
                    return result
            await asyncio.sleep(0.02)


def is_on_disk(folder, text):
    return any(text.encode() in file.read_bytes() for file in folder.rglob("*") if file.is_file())

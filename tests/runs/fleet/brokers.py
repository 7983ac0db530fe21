"""A real redis-server on loopback, and real servers and workers that use it."""

import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, closing, contextmanager
from urllib.parse import quote

from tests.servers import client_of, free_port, running_process, running_server, wait_for

MACHINE = (sys.executable, "-m", "tests.runs.fleet.machine")
PASSWORD = "sesame/#?@%;"


class Broker:
    """It keeps nothing on disk, so a restart loses every queue and key."""

    def __init__(self):
        self.port = free_port()
        self.url = f"redis://:{quote(PASSWORD, safe=';')}@127.0.0.1:{self.port}/0"
        self.start()

    def start(self):
        options = f"--bind 127.0.0.1 --port {self.port} --appendonly no --requirepass {PASSWORD}".split()
        command = ["redis-server", *options, "--dir", tempfile.gettempdir(), "--dbfilename", "unused.rdb", "--save", ""]
        self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        wait_for(self._is_listening)

    def close(self):
        self.process.kill()
        self.process.wait()

    def client(self):
        from redis import Redis

        return Redis.from_url(self.url, decode_responses=True, protocol=2)

    def _is_listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


class Fleet:
    def __init__(self, stack, command=MACHINE, **settings):
        """The settings hold for the server and for each worker."""
        self._stack, self.command, self.processes = stack, command, []
        self.broker = stack.enter_context(closing(Broker()))
        self._settings = {"workers": 1, "broker": self.broker.url} | settings
        self._place = {"port": free_port(), "data_dir": stack.enter_context(tempfile.TemporaryDirectory())}

    def start_server(self, **settings):
        """Always at the same address, and with the same history."""
        settings = {"name": "hub"} | self._settings | self._place | settings
        self.server = self._keep(running_server([*self.command, "serve"], **settings))
        self.http = self._stack.enter_context(client_of(self.server))

    def launch(self, name, environment=(), **settings):
        settings = self._settings | settings
        return self._keep(
            running_process(["nohup", "env", *environment, *self.command, "worker", "--name", name], **settings)
        )

    def join(self, *names, **settings):
        workers = [self.launch(name, **settings) for name in names]
        for worker in workers:
            wait_for(lambda each=worker: "has joined" in each.log.read_text() or each.process.poll() is not None, 120)
            assert worker.process.poll() is None, worker.log.read_text()
        return workers

    def hosts(self):
        return {host["name"]: host for host in self.http.get("/v1/hosts").json()["hosts"]}

    def _keep(self, context):
        self.processes.append(self._stack.enter_context(context))
        return self.processes[-1]


@contextmanager
def running_fleet(command=MACHINE, heartbeat_seconds=2, **server_settings):
    with ExitStack() as stack:
        fleet = Fleet(stack, command, heartbeat_seconds=heartbeat_seconds)
        fleet.start_server(**server_settings)
        yield fleet

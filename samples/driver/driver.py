"""A driver that keeps a pool of evaluators, which square numbers for it. The pool grows, shrinks
and replaces what is lost. With the argument `serve`, this file is the evaluator."""
import json
import os
import socket
import sys
from collections import deque
from typing import Any


class Pool:
    def __init__(self) -> None:
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.connect(os.environ["SKERRY_SOCKET"])
        self.lines = self.socket.makefile("rb")
        self.events: deque[dict[str, Any]] = deque()
        self.ports: dict[str, int] = {}  # of each container that we want to keep
        self.ready: list[str] = []
        self.size = 0

    def call(self, method: str, **params: Any) -> Any:
        call = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        self.socket.sendall(json.dumps(call).encode() + b"\n")
        while "id" not in (message := json.loads(next(self.lines))):
            self.events.append(message["params"])
        if "error" in message:
            sys.exit(f"{method}: {message['error']['message']}")
        return message["result"]

    def request(self, count: int) -> None:
        self.call("request", name="squarer", count=count, memory="64M", cores=0.5, ports=["rpc"])

    def follow(self) -> None:
        """Acts on one event."""
        event = self.events.popleft() if self.events else json.loads(next(self.lines))["params"]
        container = event.get("container", "")
        if event["event"] == "allocated":
            self.ports[container] = event["ports"]["rpc"]
            self.call("launch", container=container, ready={"port": "rpc"},
                      command=[sys.executable, __file__, "serve"])
        elif event["event"] == "ready" and container in self.ports:
            self.ready.append(container)
        elif event["event"] == "released" and self.ports.pop(container, None):
            print(f"replacing squarer.{event['index']}", flush=True)
            self.ready = [other for other in self.ready if other != container]
            self.request(1)

    def resize(self, size: int) -> None:
        if size > self.size:
            self.request(size - self.size)
        self.size = size
        while len(self.ready) < size:
            self.follow()
        while len(self.ready) > size:
            del self.ports[container := self.ready.pop()]
            self.call("release", container=container)
        print(f"the pool has {size}", flush=True)

    def square(self, number: int) -> int:
        while True:
            container = self.ready[number % self.size]
            try:
                with socket.create_connection(("127.0.0.1", self.ports[container])) as evaluator:
                    evaluator.sendall(b"%d" % number)
                    return int(evaluator.recv(64))
            except (OSError, ValueError):
                while container in self.ports or len(self.ready) < self.size:
                    self.follow()


def serve() -> None:
    server = socket.create_server(("127.0.0.1", int(os.environ["SKERRY_PORT_RPC"])))
    while True:
        with server.accept()[0] as driver:
            if number := driver.recv(64):
                driver.sendall(b"%d" % int(number) ** 2)


def drive() -> None:
    pool, total = Pool(), 0
    for size, numbers in (1, range(10)), (4, range(10, 90)), (2, range(90, 100)):
        pool.resize(size)
        total += sum(map(pool.square, numbers))
    print(f"the squares add up to {total}")
    sys.exit(total != sum(number * number for number in range(100)))


if __name__ == "__main__":
    serve() if sys.argv[1:] == ["serve"] else drive()

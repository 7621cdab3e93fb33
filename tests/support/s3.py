"""A real S3 server, SeaweedFS. Every client of it has its keys and its address, so that none looks elsewhere."""

import json
import subprocess
from itertools import count
from pathlib import Path

from support.servers import Server, free_port, program

KEY, SECRET = "reactor-test-key", "plum-and-damson-7"
_PARTS = ("master", "volume", "filer", "s3")


class S3(Server):
    """`url`, `put` and `remove` are for the folder that `fresh` named last."""

    def __init__(self):
        super().__init__()
        self._program = program(
            "weed", "conda-forge has it as seaweedfs", str(Path(__file__).parents[2] / ".tools/bin")
        )
        ports = set()
        while len(ports) < 8:
            ports.add(free_port())
        self._ports = dict(zip([f"{part}.port{how}" for part in _PARTS for how in ("", ".grpc")], ports, strict=True))
        self.port, self._numbers = self._ports["s3.port"], count()
        self.variables = {"AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET}
        self.variables |= {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.port}", "AWS_EC2_METADATA_DISABLED": "true"}

    def __exit__(self, *_):
        super().__exit__()
        for port in self._ports.values():
            for left in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
                left.unlink()

    def fresh(self):
        self.start()
        self._prefix = f"current-{next(self._numbers)}"
        self.url = f"s3://policies/{self._prefix}"
        return self

    def put(self, name, data):
        self._client.put_object(Bucket="policies", Key=f"{self._prefix}/{name}", Body=data)

    def remove(self, name):
        self._client.delete_object(Bucket="policies", Key=f"{self._prefix}/{name}")

    def prepare(self):
        import botocore.config
        import botocore.session

        account = {"name": "test", "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
        (self.folder / "s3.json").write_text(json.dumps({"identities": [account]}))
        config = botocore.config.Config(retries={"total_max_attempts": 1}, proxies={}, read_timeout=20)
        keys = {"aws_access_key_id": KEY, "aws_secret_access_key": SECRET, "region_name": "us-east-1"}
        address = self.variables["AWS_ENDPOINT_URL"]
        self._client = botocore.session.Session().create_client("s3", endpoint_url=address, config=config, **keys)

    def spawn(self, **streams):
        flags = {"ip": "127.0.0.1", "ip.bind": "127.0.0.1", "dir": self.folder, "master.telemetry": "false"}
        flags |= {"master.electionTimeout": "100ms", "master.heartbeatInterval": "50ms", "master.peers": "none"}
        flags |= {"master.volumeSizeLimitMB": 16, "volume.max": 50, "volume.minFreeSpace": 0}
        flags |= {"s3": "true", "s3.config": "s3.json", "s3.port.iceberg": 0} | self._ports
        return subprocess.Popen([self._program, "server", *(f"-{n}={v}" for n, v in flags.items())], **streams)

    def answers(self):
        from botocore.exceptions import BotoCoreError, ClientError

        try:
            if not self._client.list_buckets()["Buckets"]:
                self._client.create_bucket(Bucket="policies")
            return self._client.put_object(Bucket="policies", Key="ready", Body=b"yes")
        except (BotoCoreError, ClientError):
            return False

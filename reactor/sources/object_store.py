"""The `folder` connector, for a folder that is named by a URL such as s3://BUCKET/PREFIX."""

import shutil
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property
from typing import IO, Any

from reactor.core.errors import EvidenceError
from reactor.core.files import TextError
from reactor.core.jsonvalue import Json, Object
from reactor.sources.files import LITTER, Files, Listed, Moving
from reactor.sources.poll import Poll
from reactor.sources.readings import Reading
from reactor.sources.spool import Spool, scratch_file

_AT_ONCE = 8
_DRIVERS = {
    "s3": "s3fs",
    "s3a": "s3fs",
    "gs": "gcsfs",
    "gcs": "gcsfs",
    "az": "adlfs",
    "abfs": "adlfs",
    "sftp": "paramiko",
}
_S3_OPTIONS = {
    "AWS_ACCESS_KEY_ID": "key",
    "AWS_SECRET_ACCESS_KEY": "secret",
    "AWS_SESSION_TOKEN": "token",
    "AWS_ENDPOINT_URL": "endpoint_url",
    "AWS_ENDPOINT_URL_S3": "endpoint_url",
}
# What one store or another says of an object that changes with its content.
_VERSIONS = ("ETag", "etag", "generation", "LastModified", "last_modified", "updated", "mtime")


class ObjectStore(Files):
    def read(self, spool: Spool, marks: dict[str, str]) -> Poll:
        with self._reaching():
            store, root = self._store
            found = store.find(root, detail=True)
            if not found:  # a prefix may be empty, but a bucket that is not there is no empty one
                store.ls(root if root.startswith("/") else root.partition("/")[0])
        files, passed_over = [], []
        for path, about in found.items():
            name = path.removeprefix(root).lstrip("/")
            if path == root and about["size"]:
                raise EvidenceError(f"`dir` of `{self.setup.name}` names a file. Name the folder that it is in.")
            if not name or path.endswith("/") or any(map(LITTER.fullmatch, name.split("/"))):
                continue
            if self.reads(name):
                version = " ".join(str(about[key]) for key in _VERSIONS if about.get(key))
                files.append(Listed(name, version and f"{version} {about['size']}", about["size"]))
            else:
                passed_over.append(name)
        return self.polled(files, passed_over, spool, marks)

    def each(self, read: Callable[[Listed], Reading | TextError], files: list[Listed]) -> Iterable[Reading | TextError]:
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            for start in range(0, len(files), 4 * _AT_ONCE):
                yield from pool.map(read, files[start : start + 4 * _AT_ONCE])

    @contextmanager
    def opened(self, file: Listed) -> Iterator[IO[bytes]]:
        store, root = self._store
        with scratch_file(self.setup.project.state) as copy:
            with self._reaching():
                try:
                    if file.size < 1 << 24:  # in one request
                        copy.write(store.cat_file(f"{root}/{file.name}"))
                    else:
                        with store.open(f"{root}/{file.name}") as remote:
                            shutil.copyfileobj(remote, copy)
                except FileNotFoundError:
                    raise Moving from None
                except PermissionError as error:
                    raise TextError(f"cannot read it: {error}. Check its permissions.") from None
            copy.seek(0)
            yield copy

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except (EvidenceError, TextError):
            raise
        except Exception as error:  # each kind of store has errors of its own
            cause = "it is not there" if isinstance(error, FileNotFoundError) else str(error).rstrip(". ")
            raise EvidenceError(
                f"Cannot read the folder of `{self.setup.name}`: {cause or type(error).__name__}. "
                "Check `dir`, and the store's address and keys."
            ) from None

    @cached_property
    def _store(self) -> tuple[Any, str]:
        """The file system, and the folder's path in it."""
        url = self.setup.expanded(self._settings.dir or "")
        scheme, is_url, _ = url.partition("://")
        if not is_url:
            raise EvidenceError("A `dir` with `${NAME}` at its start must be a URL, such as s3://BUCKET/PREFIX.")
        try:
            from fsspec.core import url_to_fs

            options = self._expanded(self._settings.options)
            options = self._for_s3(options) if _DRIVERS.get(scheme) == "s3fs" else options
            store, root = url_to_fs(url, **{"use_listings_cache": False, "skip_instance_cache": True} | options)
        except ImportError as error:
            remedy = f"Run: pip install {_DRIVERS[scheme]}" if scheme in _DRIVERS else error
            raise EvidenceError(f"The driver for {scheme}:// is not installed. {remedy}") from None
        return store, root.rstrip("/")

    def _for_s3(self, given: Object) -> Object:
        """The project's `.env` is not in the environment that s3fs sees."""
        import s3fs  # noqa: F401  # so that it is what is found missing
        from aiobotocore.session import AioSession

        environment = self.setup.project.environment
        options: Object = {option: environment[name] for name, option in _S3_OPTIONS.items() if name in environment}
        options = (
            {"endpoint_url": options.get("endpoint_url")} if given.keys() & {"key", "anon", "profile"} else options
        )
        session = AioSession(profile=given.pop("profile", None) or environment.get("AWS_PROFILE"))
        if region := environment.get("AWS_REGION") or environment.get("AWS_DEFAULT_REGION"):
            session.set_config_variable("region", region)
        # With no keys it would ask a cloud's metadata address for some, which nobody has configured.
        if environment.get("AWS_EC2_METADATA_DISABLED", "").lower() != "false":
            session.get_component("credential_provider").remove("iam-role")
        # s3fs tries again by itself, and so does the next poll.
        return options | {"session": session, "config_kwargs": {"retries": {"total_max_attempts": 1}}} | given

    def _expanded(self, value: Json) -> Json:
        if isinstance(value, dict):
            return {name: self._expanded(member) for name, member in value.items()}
        return self.setup.expanded(value) if isinstance(value, str) else value

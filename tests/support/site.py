"""A web site on loopback, for connectors to fetch from."""

from support.endpoint import Loopback, Raw


class Site(Loopback):
    """`pages` is by path. `asked` has each request's path and headers."""

    def __init__(self):
        super().__init__(self._respond)
        self.pages, self.asked = {}, []

    def _respond(self, path, headers, body):
        self.asked.append((path, headers))
        page = self.pages.get(path, self.pages.get(path.partition("?")[0], Raw(404, "gone")))
        unchanged = "etag" in page.headers and headers.get("if-none-match") == page.headers["etag"]
        return Raw(304, "") if unchanged else page

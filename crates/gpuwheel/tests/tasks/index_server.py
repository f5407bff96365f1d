"""Serves the current folder on loopback to user `me` with password `s3cret`. Prints its port."""

import base64
from http.server import HTTPServer, SimpleHTTPRequestHandler

AUTHORIZATION = "Basic " + base64.b64encode(b"me:s3cret").decode()


class Handler(SimpleHTTPRequestHandler):
    def send_head(self):
        if self.headers.get("Authorization") == AUTHORIZATION:
            return super().send_head()
        return self.send_error(401)


server = HTTPServer(("127.0.0.1", 0), Handler)
print(server.server_port, flush=True)
server.serve_forever()

"""S3's and GCS's XML interface, as far as reading needs it. Each folder of `folder` is a bucket."""

import hashlib
import hmac
import os
import re
import time
from email.utils import formatdate
from urllib.parse import quote, quote_plus, unquote
from xml.sax.saxutils import escape

from server import Handler, Server, etag

KEY_ID, SESSION_TOKEN, BEARER_TOKEN = "madeupkey", "made+up/session=", "madeupbearer"
SECRET = "madeupsecret" * 6  # longer than a block of SHA-256
AUTHORIZATION = re.compile(r"AWS4-HMAC-SHA256 Credential=(\w+)/(\S+), ?SignedHeaders=(\S+), ?Signature=(\w+)")


class BucketHandler(Handler):
    def refuse(self, status, code, message="Refused.", more="", headers=None):
        body = f"<Error><Code>{code}</Code><Message>{escape(message)}</Message>{more}</Error>"
        return self.reply(status, '<?xml version="1.0" encoding="UTF-8"?>\n' + body, headers)

    def signature(self, path, scope, names):
        query = "&".join(f"{name}={quote(value, safe='')}" for name, value in sorted(self.query.items()))
        request = "\n".join([self.command, quote(unquote(path)), query,
                             *(f"{name}:{self.headers[name]}" for name in names.split(";")), "", names,
                             self.headers["x-amz-content-sha256"]])
        statement = "\n".join(["AWS4-HMAC-SHA256", self.headers["x-amz-date"], scope,
                               hashlib.sha256(request.encode()).hexdigest()])
        key = f"AWS4{SECRET}".encode()
        for step in [*scope.split("/"), statement]:
            key = hmac.digest(key, step.encode(), "sha256")
        return key.hex()

    def refuse_stranger(self, path):
        proof = self.headers["Authorization"]
        if not proof:
            return not self.server.is_public and self.refuse(403, "AccessDenied", "Access Denied")
        if proof.startswith("Bearer "):
            return proof != f"Bearer {BEARER_TOKEN}" and self.refuse(401, "AuthenticationRequired", proof)
        key_id, scope, names, signature = AUTHORIZATION.fullmatch(proof).groups()
        if key_id != KEY_ID:
            return self.refuse(403, "InvalidAccessKeyId")
        if scope.split("/")[1] != self.server.region:
            return self.refuse(400, "AuthorizationHeaderMalformed",
                               more=f"<Region>{self.server.region}</Region>")
        token = self.headers["x-amz-security-token"]
        if token and (token != SESSION_TOKEN or "x-amz-security-token" not in names):
            return self.refuse(400, "ExpiredToken", f"{token} has expired", f"<Token-0>{token}</Token-0>")
        return signature != self.signature(path, scope, names) and self.refuse(
            403, "SignatureDoesNotMatch", more=f"<SignatureProvided>{signature}</SignatureProvided>")

    def route(self, path):
        bucket, _, key = unquote(path)[1:].partition("/")
        if self.refuse_stranger(path):
            return
        if not (self.server.folder / bucket).is_dir():
            return self.refuse(404, "NoSuchBucket", "The specified bucket does not exist")
        file = self.server.file_of(bucket, key)
        if file:
            return self.send_file(file, {"Last-Modified": formatdate(int(file.stat().st_mtime), usegmt=True)})
        if not self.server.may_list(self.query.get("prefix", key)):
            return self.refuse(403, "AccessDenied", "Access Denied")
        return self.refuse(404, "NoSuchKey") if key else self.list(bucket)

    def list(self, bucket):
        assert (self.query.get("delimiter", "/"), self.query["list-type"]) == ("/", "2")
        prefix, after = self.query["prefix"], self.query.get("continuation-token", "+/=")[3:]
        is_deep = "delimiter" not in self.query
        keys = (self.server.keys_below if is_deep else self.server.keys_in)(bucket, prefix)
        keys = [key for key in keys if key > after]
        body = f"<IsTruncated>{str(len(keys) > self.server.page).lower()}</IsTruncated>"
        for key in keys[:self.server.page]:
            if key.endswith("/") and key != prefix and not is_deep:
                body += f"<CommonPrefixes><Prefix>{quote_plus(key, '/')}</Prefix></CommonPrefixes>"
                continue
            file = self.server.file_of(bucket, key)
            moment = time.strftime("%Y-%m-%dT%H:%M:%S.000Z", time.gmtime(file.stat().st_mtime))
            body += (f"<Contents><Key>{quote_plus(key, '/')}</Key><LastModified>{moment}</LastModified>"
                     f"<ETag>{escape(etag(file), {chr(34): '&#34;'})}</ETag>"
                     f"<Size>{file.stat().st_size}</Size><Owner><ID>1</ID></Owner></Contents>")
        if len(keys) > self.server.page:
            body += f"<NextContinuationToken>+/={escape(keys[self.server.page - 1])}</NextContinuationToken>"
        self.reply(200, '<ListBucketResult xmlns="http://s3.amazonaws.com/doc/2006-03-01/">'
                        f"{body}<EncodingType>url</EncodingType></ListBucketResult>")


class BucketServer(Server):
    """`extra` holds keys that no folder could, in every bucket, each with the file of its content."""

    def __init__(self, folder, page=1000, is_public=True, region="us-east-1", **options):
        super().__init__(folder, BucketHandler, **options)
        self.page, self.is_public, self.region, self.extra = page, is_public, region, {}
        self.may_list = lambda prefix: True

    def path_of(self, bucket, key):
        is_plain = not {"", ".", ".."} & set(key.split("/"))
        return self.folder / bucket / key if is_plain else None

    def file_of(self, bucket, key):
        path = self.extra.get(key) or self.path_of(bucket, key)
        return path if path and os.path.isfile(path) else None

    def keys_in(self, bucket, prefix):
        folder = self.path_of(bucket, prefix[:-1]) if prefix else self.folder / bucket
        paths = folder.iterdir() if folder and os.path.isdir(folder) else []
        names = {path.name + "/" * path.is_dir() for path in paths}
        names |= {"".join(key[len(prefix):].partition("/")[:2]) for key in self.extra
                  if key.startswith(prefix)}
        return sorted(prefix + name for name in names)

    def keys_below(self, bucket, prefix):
        return [key for found in self.keys_in(bucket, prefix) for key in (
            self.keys_below(bucket, found) if found.endswith("/") and found != prefix else [found])]

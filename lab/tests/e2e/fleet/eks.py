"""Stands before moto, checks signatures with botocore, and authenticates tokens for an API server as EKS does.

moto checks no signature, and invents a cluster's endpoint and authority. The arguments give the real ones.
"""

import base64
import importlib
import json
import re
import sys
from datetime import UTC, datetime, timedelta
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

# These exist only in moto's environment, where the type checker does not look.
auth, awsrequest, credentials, moto = map(
    importlib.import_module, ["botocore.auth", "botocore.awsrequest", "botocore.credentials", "moto.server"]
)

REGION = "eu-west-1"
KEYS: dict[str, tuple[str, str | None]] = {"HUB": ("hub-secret", None)}
ACCEPTED: set[str] = set()
# Credentials fall due for renewal five minutes before they expire.
LIFETIME = timedelta(minutes=5, seconds=5)


def is_signed(method: str, url: str, headers: dict[str, str], body: bytes, fields: dict[str, str]) -> bool:
    key, _, region, service, _ = fields["Credential"].split("/")
    secret, token = KEYS[key]
    request = awsrequest.AWSRequest(method, url, headers, body)
    request.context["timestamp"] = fields["Date"]
    signer = auth.SigV4Auth(credentials.Credentials(key, secret), service, region)
    expected = signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request)
    return (region, token, expected) == (REGION, fields.get("Security-Token"), fields["Signature"])


def is_token_for(cluster: str, token: str) -> bool:
    match = re.fullmatch(r"k8s-aws-v1\.([\w-]+)", token)
    url = base64.urlsafe_b64decode(match[1] + "==").decode() if match else ""
    fields = {name.removeprefix("X-Amz-"): value for name, value in parse_qsl(urlsplit(url).query)}
    is_valid = (
        url.startswith(f"https://sts.{REGION}.amazonaws.com/?Action=GetCallerIdentity&Version=2011-06-15&")
        and fields["SignedHeaders"] == "host;x-k8s-aws-id"
        and "Security-Token" in fields
        and is_signed("GET", re.sub("&X-Amz-Signature=[^&]*", "", url), {"x-k8s-aws-id": cluster}, b"", fields)
    )
    if is_valid:
        ACCEPTED.add(fields["Security-Token"] + fields["Credential"].split("/")[0])
        print(f"tokens of {len(ACCEPTED)} sessions were accepted", flush=True)
    return is_valid


def ask_moto(method: str, path: str, service: str, body: bytes) -> tuple[int, str]:
    connection = HTTPConnection("127.0.0.1", 5000)
    headers = {
        "Authorization": f"AWS4-HMAC-SHA256 Credential=HUB/20200101/{REGION}/{service}/aws4_request, Signature=0",
        "Content-Type": "application/x-www-form-urlencoded" if service == "sts" else "application/json",
    }
    connection.request(method, path, body, headers)
    response = connection.getresponse()
    return response.status, response.read().decode()


class Handler(BaseHTTPRequestHandler):
    def answer(self, body: bytes) -> tuple[int, str]:
        if self.path.startswith("/authenticate"):
            review = json.loads(body)
            user = {"username": "fleet", "groups": ["tombolo-fleet"]}
            review["status"] = {"authenticated": is_token_for("east", review["spec"]["token"]), "user": user}
            return 200, json.dumps(review)
        if self.path == "/agent" and self.headers["Authorization"] == "issued-by-the-cluster":
            KEYS["POD"] = ("pod-secret", "pod-token")
            return 200, json.dumps({"AccessKeyId": "POD", "SecretAccessKey": "pod-secret", "Token": "pod-token"})
        if b"WebIdentityToken=issued-by-the-cluster" not in body:
            fields = dict(re.findall(r"(\w+)=([^,]+)", self.headers["Authorization"]))
            signed = {name: self.headers[name] for name in fields["SignedHeaders"].split(";")}
            fields |= {name.removeprefix("x-amz-").title(): value for name, value in signed.items()}
            if not is_signed(self.command, f"http://{signed['host']}{self.path}", signed, body, fields):
                return 403, "<Message>bad signature</Message>"
        status, text = ask_moto(self.command, self.path, "sts" if self.path == "/" else "eks", body)
        issued = dict(re.findall(r"<(\w+)>([^<]+)</", text))
        if "AccessKeyId" in issued:
            KEYS[issued["AccessKeyId"]] = (issued["SecretAccessKey"], issued["SessionToken"])
            text = text.replace(issued["Expiration"], (datetime.now(UTC) + LIFETIME).isoformat())
        elif status == 200:
            real = {"endpoint": sys.argv[1], "certificateAuthority": {"data": sys.argv[2]}}
            text = json.dumps({"cluster": json.loads(text)["cluster"] | real})
        return status, text

    def do_POST(self) -> None:
        status, text = self.answer(self.rfile.read(int(self.headers.get("Content-Length", 0))))
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(text.encode())

    do_GET = do_POST


moto.ThreadedMotoServer("127.0.0.1", 5000, verbose=False).start()
for name in ["east", "other"]:
    created = {"name": name, "roleArn": "arn:aws:iam::123456789012:role/eks", "resourcesVpcConfig": {}}
    assert ask_moto("POST", "/clusters", "eks", json.dumps(created).encode())[0] == 200
server = ThreadingHTTPServer(("127.0.0.1", 4566), Handler)
print("listening", flush=True)
server.serve_forever()

"""A relay in front of moto. It records calls, and adds the faults of AWS that moto lacks.

A POST of JSON to /control sets fields of STATE, and answers with all of them. One of a journal to /replay makes
its calls again.
"""

import json
import re
import threading
import urllib.parse
import xml.etree.ElementTree as ET
from collections.abc import Iterator
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

STATE: dict[str, Any] = {
    "calls": [],  # each as service:Action
    "keys": [],  # the access keys that signed them
    "crash": False,  # carry out each mutating call but never answer it
    "held": 0,  # how many were not answered
    "flaky": False,  # throttle some calls, and fail others after carrying them out
    "deny": "",  # refuse calls that start with this
    "page": 0,  # items per page of EC2's lists
    "stale": 0,  # how many lists leave out a new EC2 resource
    "fail_nat": 0,  # how many NAT gateways fail
    "dns": "",  # a name to give every load balancer
    "journal": None,  # if a list, it gains each mutating call that succeeds
}
LOCK = threading.Lock()
HIDDEN: dict[str, int] = {}
FAILED: set[str] = set()
TOKENS: dict[str, bytes] = {}
PAGES: list[tuple[ET.Element, list[ET.Element]]] = []
ID = r"(?:vpc|subnet|igw|eipalloc|nat|rtb|sg|i)-[0-9a-f]+"
ID_FIELDS = {
    "CreateVpc": "vpcId",
    "CreateSubnet": "subnetId",
    "CreateInternetGateway": "internetGatewayId",
    "AllocateAddress": "allocationId",
    "CreateNatGateway": "natGatewayId",
    "CreateRouteTable": "routeTableId",
    "CreateSecurityGroup": "groupId",
    "RunInstances": "instanceId",
}
LISTS = {
    "DescribeVpcs": "vpcId",
    "DescribeSubnets": "subnetId",
    "DescribeInternetGateways": "internetGatewayId",
    "DescribeAddresses": "allocationId",
    "DescribeNatGateways": "natGatewayId",
    "DescribeRouteTables": "routeTableId",
    "DescribeSecurityGroups": "groupId",
    "DescribeInstances": "instancesSet/item/instanceId",
}


def forward(headers: dict[str, str], body: bytes) -> tuple[int, bytes]:
    moto = HTTPConnection("127.0.0.1", 5000)
    moto.request("POST", "/", body, {k: v for k, v in headers.items() if k.lower() != "content-length"})
    answer = moto.getresponse()
    return answer.status, answer.read()


def seed(position: int) -> None:
    """Makes the ids that moto gives out next depend on a call's position in the journal alone."""
    moto = HTTPConnection("127.0.0.1", 5000)
    moto.request("POST", f"/moto-api/seed?a={position}")
    moto.getresponse().read()


def forward_and_note(service: str, headers: dict[str, str], body: bytes) -> tuple[int, bytes]:
    seed(len(STATE["journal"]))
    status, answer = forward(headers, body)
    if status == 200 and "x-amz-target" in headers:
        STATE["journal"].append({"service": service, "target": headers["x-amz-target"], "json": json.loads(body)})
    elif status == 200:
        STATE["journal"].append({"service": service, "query": nest(body.decode())})
    return status, answer


def nest(query: str) -> dict[str, Any]:
    """Turns A.B=1&A.C=2 into {"A": {"B": "1", "C": "2"}}, which is shorter and easier to read."""
    root: dict[str, Any] = {}
    for path, value in urllib.parse.parse_qsl(query, keep_blank_values=True):
        *parents, name = path.split(".")
        fields = root
        for parent in parents:
            fields = fields.setdefault(parent, {})
        fields[name] = value
    return root


def unnest(fields: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, value in fields.items():
        if isinstance(value, dict):
            yield from unnest(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def replay(journal: list[dict[str, Any]]) -> tuple[int, bytes]:
    for position, entry in enumerate(journal):
        credential = f"replay/20260101/eu-west-1/{entry['service']}/aws4_request"
        headers = {"authorization": f"AWS4-HMAC-SHA256 Credential={credential}"}
        if "target" in entry:
            headers |= {"x-amz-target": entry["target"], "content-type": "application/x-amz-json-1.0"}
            body = json.dumps(entry["json"])
        else:
            headers |= {"content-type": "application/x-www-form-urlencoded"}
            body = urllib.parse.urlencode(list(unnest(entry["query"])))
        seed(position)
        status, answer = forward(headers, body.encode())
        if status != 200:
            return status, f"{entry}: {answer.decode()}".encode()
    return 200, b"null"


def free_address(headers: dict[str, str], gateway: str) -> None:
    """AWS frees the address of a NAT gateway that has gone, and moto does not."""

    def ec2(query: str) -> str:
        return forward(headers, f"Version=2016-11-15&Action={query}".encode())[1].decode()

    address = re.findall("eipalloc-[0-9a-f]+", ec2(f"DescribeNatGateways&NatGatewayId.1={gateway}"))[0]
    for association in re.findall("eipassoc-[0-9a-f]+", ec2(f"DescribeAddresses&AllocationId.1={address}")):
        ec2(f"DisassociateAddress&AssociationId={association}")


def error(service: str, status: int, code: str) -> tuple[int, bytes]:
    fields = f"<Error><Code>{code}</Code><Message>injected</Message></Error>"
    if service in ("sqs", "events"):
        return status, json.dumps({"__type": code, "message": "injected"}).encode()
    if service == "ec2":
        return status, f"<Response><Errors>{fields}</Errors></Response>".encode()
    return status, f"<ErrorResponse>{fields}</ErrorResponse>".encode()


def page(root: ET.Element, items: list[ET.Element], size: int) -> bytes:
    answer = ET.Element(root.tag)
    ET.SubElement(answer, root[0].tag).extend(items[: size or None])
    if size and items[size:]:
        ET.SubElement(answer, "nextToken").text = str(len(PAGES))
        PAGES.append((root, items[size:]))
    return bytes(ET.tostring(answer))


def distort(action: str, body: bytes) -> bytes:
    root = ET.fromstring(re.sub(rb' xmlns="[^"]*"', b"", body))
    root[:] = [child for child in root if child.tag.endswith(("Set", "Info"))]
    items = []
    for item in root.findall("*/item"):
        name = item.findtext(LISTS[action], "")
        if name in FAILED:
            for state in item.findall("state"):
                state.text = "failed"
        if HIDDEN.get(name, 0) > 0:
            HIDDEN[name] -= 1
        else:
            items.append(item)
    return page(root, items, 0 if action == "DescribeAddresses" else STATE["page"]) if len(root) else body


def call(headers: dict[str, str], body: bytes) -> tuple[int, bytes] | None:
    query = dict(urllib.parse.parse_qsl(body.decode()))
    key, _, _, service = headers["authorization"].split("Credential=")[1].split("/")[:4]
    action = query.get("Action") or headers["x-amz-target"].split(".")[1]
    is_write = not action.startswith(("Describe", "Get", "List", "Assume"))
    STATE["calls"].append(f"{service}:{action}")
    STATE["keys"] = sorted({key, *STATE["keys"]})
    count = len(STATE["calls"])
    if STATE["deny"] and f"{service}:{action}".startswith(STATE["deny"]):
        return error(service, 403, "AccessDenied")
    if STATE["flaky"] and count % 23 == 0:
        return error(service, 503, "RequestLimitExceeded")
    if service == "ec2" and "NextToken" in query:
        return 200, page(*PAGES[int(query["NextToken"])], STATE["page"])

    token = query.get("ClientToken", "")
    if token in TOKENS:
        status, answer = 200, TOKENS[token]
    elif is_write and STATE["journal"] is not None:
        status, answer = forward_and_note(service, headers, body)
    else:
        status, answer = forward(headers, body)
    if status == 200 and action in ID_FIELDS and token not in TOKENS:
        name = re.findall(f"<{ID_FIELDS[action]}>({ID})", answer.decode())[0]
        HIDDEN[name] = STATE["stale"]
        if action == "CreateNatGateway" and STATE["fail_nat"]:
            STATE["fail_nat"] -= 1
            FAILED.add(name)
            forward(headers, f"Action=DeleteNatGateway&Version=2016-11-15&NatGatewayId={name}".encode())
            free_address(headers, name)
            answer = answer.replace(b">available<", b">pending<")
        if token:
            TOKENS[token] = answer
    if status == 200 and action == "DeleteNatGateway":
        free_address(headers, query["NatGatewayId"])
    if status == 200 and action in LISTS:
        answer = distort(action, answer)
    if STATE["dns"]:
        answer = re.sub(rb"<DNSName>[^<]*", f"<DNSName>{STATE['dns']}".encode(), answer)
    if is_write and status == 200 and STATE["crash"]:
        STATE["held"] += 1
        return None
    is_first_create = action in ID_FIELDS and STATE["calls"].count(f"ec2:{action}") == 1
    if is_write and STATE["flaky"] and (count % 5 == 0 or is_first_create):
        return error(service, 500, "InternalError")
    return status, answer


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["content-length"]))
        answer: tuple[int, bytes] | None
        with LOCK:
            if self.path == "/control":
                STATE.update(json.loads(body))
                answer = 200, json.dumps(STATE).encode()
            elif self.path == "/replay":
                answer = replay(json.loads(body))
            else:
                answer = call({name.lower(): value for name, value in self.headers.items()}, body)
        if answer is None:
            self.rfile.read()
            return
        self.send_response(answer[0])
        self.send_header("content-length", str(len(answer[1])))
        self.send_header("connection", "close")
        self.end_headers()
        self.wfile.write(answer[1])

    def log_message(self, format: str, *args: Any) -> None:
        pass


# Pods of the lab call it too.
ThreadingHTTPServer(("0.0.0.0", 4566), Handler).serve_forever()

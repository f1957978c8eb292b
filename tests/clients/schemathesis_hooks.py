"""Steers generated requests toward things that exist, and keeps them from waiting or leaving the server."""

import os
import zlib

import schemathesis

KNOWN = {"queueName": "orders", "roomName": "default", "tenantId": os.environ["SPARE_TENANT"]}


@schemathesis.hook
def before_call(_context, case, kwargs):
    kwargs["allow_redirects"] = False
    if isinstance(case.body, dict) and case.body.get("waitSeconds") in range(1, 61):
        case.body["waitSeconds"] = 0
    if case.method != "DELETE" and zlib.crc32(repr(case.path_parameters).encode()) % 4:
        case.path_parameters.update({name: KNOWN[name] for name in case.path_parameters if name in KNOWN})

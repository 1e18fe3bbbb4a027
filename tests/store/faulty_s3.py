"""moto's S3 server on loopback, with a fault that `/_fault?name=NAME&times=N` switches on."""

import time

from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import run_simple
from werkzeug.wrappers import Request, Response

moto = DomainDispatcherApplication(create_backend_app)
fault = {"name": "none", "times": 0, "met": 0}


def error(status, code, **headers):
    return Response(f"<Error><Code>{code}</Code></Error>", status, headers)


def faulty_answer(request):
    """Return None for a request that the fault does not touch."""
    creates = request.method == "PUT" and "If-None-Match" in request.headers
    match fault["name"]:
        case "applied-500" | "applied-then-down" if creates:
            Response.from_app(moto, request.environ, buffered=True)
            if fault["name"] == "applied-then-down":
                fault["name"] = "slow"
            return error(500, "InternalError")
        case "conflict" if creates:
            return error(409, "ConditionalRequestConflict")
        case "no-deleting" if request.method == "DELETE" or "delete" in request.args:
            return error(403, "AccessDenied")
        case "slow":
            return error(503, "SlowDown")
        case "region" if "/eu-west-1/" not in request.headers.get("Authorization", ""):
            return error(301, "PermanentRedirect", **{"x-amz-bucket-region": "eu-west-1"})
        case "expiry" if float(request.headers.get("X-Amz-Security-Token", "inf")) < time.time():
            return error(400, "ExpiredToken")
    return None


def application(environ, start_response):
    request = Request(environ)
    if request.path == "/_fault":
        answer = Response(str(fault["met"]))
        fault.update(name=request.args["name"], times=int(request.args["times"]), met=0)
    elif fault["met"] < fault["times"] and (answer := faulty_answer(request)):
        fault["met"] += 1
        answer.headers["Connection"] = "close"  # the request's body is unread
    else:
        answer = moto
    return answer(environ, start_response)


if __name__ == "__main__":
    run_simple("127.0.0.1", 0, application, threaded=True)

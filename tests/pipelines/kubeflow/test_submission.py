"""`--host`, against a stand-in for the Kubeflow Pipelines API on loopback."""

import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import kfp
import pytest


class Api(BaseHTTPRequestHandler):
    def do_GET(self):
        self._answer(200, {"multi_user": False} if "healthz" in self.path else {})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path == "/apis/v2beta1/experiments":
            self._answer(200, {"experiment_id": "experiment-1"})
        else:
            self.server.posts.append((self.path, body))
            self._answer(*self.server.reply)

    def _answer(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def no_saved_login(monkeypatch, tmp_path):
    monkeypatch.setattr(kfp.Client, "_LOCAL_KFP_CONTEXT", str(tmp_path / "context.json"))


@pytest.fixture
def api():
    with HTTPServer(("127.0.0.1", 0), Api) as server:
        server.posts, server.reply = [], (200, {"run_id": "run-1"})
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        yield server
        server.shutdown()


def test_a_run_starts_with_the_root_the_volume_and_an_uncached_fingerprint(api, compile_command):
    flags = ["--data=/data/a", "--volume=sets:/data", "--pipeline-root=s3://bucket/root"]
    code, printed = compile_command(*flags, "--host", api.url)
    assert code == 0 and printed.endswith(f"Started {api.url}/#/runs/details/run-1\n")
    ((path, run),) = api.posts
    assert (path, run["experiment_id"]) == ("/apis/v2beta1/runs", "experiment-1")
    assert run["runtime_config"]["pipeline_root"] == "s3://bucket/root"
    assert "kubernetes" in run["pipeline_spec"]["platform_spec"]["platforms"]
    root = run["pipeline_spec"]["pipeline_spec"]["root"]
    assert root["inputDefinitions"]["parameters"]["data"]["defaultValue"] == "/data/a"
    assert root["dag"]["tasks"]["ImageExampleGen-Fingerprint"]["cachingOptions"] == {}
    assert root["dag"]["tasks"]["Trainer"]["cachingOptions"] == {"enableCache": True}


@pytest.mark.parametrize(
    ("reply", "complaint"),
    [((403, {"message": "not your namespace"}), "not your namespace"), ((200, {}), "no run")],
)
def test_a_refusal_is_passed_on(api, compile_command, reply, complaint):
    api.reply = reply
    code, printed = compile_command("--host", api.url)
    assert code == 1 and complaint in printed and "Started" not in printed


def test_a_login_page_is_not_taken_for_a_run(api, compile_command, monkeypatch):
    monkeypatch.setattr(Api, "_answer", lambda self, *_: self.send_error(200, "<p>Log in</p>"))
    code, printed = compile_command("--host", api.url)
    assert code == 1 and "login" in printed


def test_no_server(compile_command):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        code, printed = compile_command("--host", f"http://127.0.0.1:{closed.getsockname()[1]}")
    assert code == 1 and "No Kubeflow Pipelines API answers" in printed

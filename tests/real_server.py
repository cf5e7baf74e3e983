"""A real `transformers serve` on loopback.

with transformers_serve(unsplit_smolvlm(tmp_path / "model"), tmp_path / "log") as reader:
    reader  # {"model": ..., "base_url": ...}, the options of the `openai` reader
"""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"


def unsplit_smolvlm(folder):
    """SmolVLM's weights with image splitting off, which a request cannot ask of this server."""
    from tracker_plugins.readers.checkpoint import Checkpoint

    folder.mkdir()
    for file in Checkpoint(SMOLVLM).fetch().iterdir():
        if file.name == "preprocessor_config.json":
            unsplit = json.loads(file.read_bytes()) | {"do_image_splitting": False}
            (folder / file.name).write_text(json.dumps(unsplit))
        elif file.is_file():
            (folder / file.name).symlink_to(file)
    return folder


@contextmanager
def transformers_serve(model, log):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [Path(sys.executable).with_name("transformers"), "serve", model, "--dtype", "float32"]
    command += ["--device", "cpu", "--host", "127.0.0.1", "--port", str(port)]
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_UPDATE_CHECK": "1"}
    with log.open("wb") as output:
        server = subprocess.Popen(
            command, env=offline, stdout=output, stderr=output, start_new_session=True
        )
    try:
        deadline = time.monotonic() + 300
        while not _listens(port):
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.2)
        yield {"model": str(model), "base_url": f"http://127.0.0.1:{port}/v1"}
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)  # its engine is a second process
        server.wait()


def _listens(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0

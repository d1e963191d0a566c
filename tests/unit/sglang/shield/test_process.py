import os
import signal

import pytest

from tests.unit.sglang.shield.conftest import KEY

PASSWORD = 'it\'s "hünter2" \\x'


def test_no_secret_reaches_the_log_however_it_is_written(shielded):
    program = f"""
        import json, os, subprocess, sys, time
        password = {PASSWORD!r}
        print(f"ServerArgs(anything={KEY!r})", password, repr(password), repr(json.dumps([password])))
        os.write(2, b"in two parts: {KEY[:9]}"), time.sleep(0.2), os.write(2, b"{KEY[9:]}\\n")
        subprocess.run(["echo", "a worker: {KEY} http://me:hunter2@proxy"])
        sys.stdout.write("last words: {KEY}")
    """
    log, status = shielded.run(program, secrets={"args": {}, "env": {}, "texts": [PASSWORD]})
    assert status == 0
    assert log.splitlines() == [
        """ServerArgs(anything='***') *** '***' '["***"]'""",
        "in two parts: ***",
        "a worker: *** http://***@proxy",
        "last words: ***",
    ]


@pytest.mark.parametrize(("end", "status"), [("sys.exit(3)", 3), ("os.kill(os.getpid(), 9)", -9)])
def test_the_unit_ends_as_its_engine_did_although_a_worker_lives_on(shielded, end, status):
    program = f"""
        import os, subprocess, sys
        print(subprocess.Popen(["sleep", "600"]).pid)
        print("x" * 500_000)
        {end}
    """
    log, ended = shielded.run(program)
    worker, last = log.split()
    os.kill(int(worker), signal.SIGKILL)
    assert (ended, len(last)) == (status, 500_000)


def test_a_stop_reaches_the_engine(shielded):
    program = """
        import signal, sys, time
        signal.signal(signal.SIGTERM, lambda *_: sys.exit("an orderly end"))
        print("ready"), time.sleep(60)
    """
    with shielded.start(program) as process:
        assert process.stdout.readline() == "ready\n"
        process.terminate()
        assert process.stdout.read() == "an orderly end\n"


@pytest.mark.parametrize("as_module", [False, True])
def test_a_secret_flag_reaches_the_engine_and_not_the_process_list(shielded, as_module):
    program = """
        import os, sys
        print(sys.argv[1:], [b"hunter2" in open(f"/proc/{pid}/cmdline", "rb").read() for pid in ("self", os.getppid())])
    """
    log, _status = shielded.run(program, as_module=as_module, secret_args={"password": "-hunter2"})
    assert log == "['--password=-hunter2'] [False, False]\n"


IMPORTING = """
    import contextlib
    with contextlib.suppress(ImportError):
        import sglang.srt.managers.multimodal_processor
    print("serving")
"""


@pytest.mark.parametrize("moved", ["module", "function"])
@pytest.mark.parametrize(
    ("name", "text", "starts"),
    [
        ("tokenizer.json", "{}", True),
        ("config.json", '{"vision_config": {}}', False),
        ("preprocessor_config.json", "{}", False),
    ],
)
def test_where_the_media_guards_place_has_moved_only_a_text_model_starts(shielded, moved, name, text, starts):
    shielded.write(f"model/{name}", text)
    if moved == "module":
        (shielded.site / "sglang/srt/managers/multimodal_processor.py").unlink()
    log, status = shielded.run(IMPORTING)
    assert (status == 0, "serving" in log, "could not be checked" not in log) == (starts, starts, starts)


def test_a_processor_whose_method_has_moved_is_never_handed_out(shielded):
    shielded.write("sglang/srt/managers/multimodal_processor.py", "get_mm_processor = object")
    log, status = shielded.run("from sglang.srt.managers.multimodal_processor import *; get_mm_processor()")
    assert status == 1 and "could not be checked" in log


@pytest.mark.parametrize("as_module", [False, True])
def test_a_spawned_worker_has_the_media_guard_too(shielded, as_module):
    processor = """
        import asyncio

        class Processor:
            async def process_mm_data_async(self, image_data): ...

        def get_mm_processor():
            return Processor()

        def work():
            asyncio.run(get_mm_processor().process_mm_data_async(["/srv/a.png"]))
    """
    shielded.write("sglang/srt/managers/multimodal_processor.py", processor)
    program = """
        import multiprocessing
        from sglang.srt.managers.multimodal_processor import work
        if __name__ == "__main__":
            multiprocessing.get_context("spawn").Process(target=work).start()
    """
    assert "Files of the server cannot be named" in shielded.run(program, as_module=as_module)[0]


def test_a_rank_hears_only_its_peers(shielded):
    """With real ZeroMQ. Each sender has an address of its own on loopback."""
    program = """
        import zmq
        context = zmq.Context()
        inbox = context.socket(zmq.PULL)
        port = inbox.bind_to_random_port("tcp://127.0.0.1")
        senders = {source: context.socket(zmq.PUSH) for source in ("127.0.0.3", "127.0.0.2", "127.0.0.1")}
        for source, sender in senders.items():
            sender.connect(f"tcp://{source}:0;127.0.0.1:{port}"), sender.send_string(source)
        heard = [inbox.recv_string(), inbox.recv_string()]
        while inbox.poll(500):
            heard.append(inbox.recv_string())
        print(*sorted(heard))
        context.destroy(0)
    """
    env = {"SGLANG_ZMQ_ALLOWED_PEERS": "127.0.0.2,fd00::2"}
    assert shielded.run(program, env=env)[0] == "127.0.0.1 127.0.0.2 127.0.0.3\n"
    assert shielded.run(program, env=env, cluster={"rank": 0})[0] == "127.0.0.1 127.0.0.2\n"

import subprocess
import sys
import zipfile

from tests.gpu.test_balancing import pack


def test_what_the_stage_brings_to_the_host_needs_nothing_else(tmp_path):
    with zipfile.ZipFile(pack(tmp_path / "balancing.zip")) as archive:
        archive.extractall(tmp_path)
    code = "import tests.rig.agents"
    subprocess.run([sys.executable, "-S", "-E", "-c", code], cwd=tmp_path, check=True)

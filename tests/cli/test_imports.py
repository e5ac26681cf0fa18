import subprocess
import sys

OPERATOR_EXTRA = {
    "cel_expr_python",
    "cryptography",
    "kopf",
    "matplotlib",
    "numpy",
    "prometheus_client",
    "uvloop",
}
CLIENT_COMMANDS = (
    "acquire release renew list connect run restart reserve availability calendar explain report replay"
    " top doctor crds"
)


def imported_by(script):
    code = f"import sys\nfrom servicepool.cli.main import command\n{script}\nprint(*sys.modules)"
    output = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    return set(output.splitlines()[-1].split())


def test_help_loads_no_library_but_click():
    loaded = imported_by("command.main(['--help'], standalone_mode=False)")
    assert "click" in loaded
    assert not loaded & {"aiohttp", "asyncio", "httpx", "kubernetes", "pydantic", "rich"}


def test_the_client_and_its_commands_need_nothing_of_the_operator_extra():
    loaded = imported_by(
        "from servicepool import *\n"
        f"for name in {CLIENT_COMMANDS.split()}: command.main([name, '--help'], standalone_mode=False)"
    )
    assert {"servicepool.client.blocking", "servicepool.cli.replay.command"} <= loaded
    assert not loaded & OPERATOR_EXTRA

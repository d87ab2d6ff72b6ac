"""paramiko through the proxy, set up only from the file that `corvid-ssh --ssh-config` printed."""

import io
import sys
from collections.abc import Callable

import paramiko


def refusal(action: Callable[[], object]) -> str:
    try:
        action()
    except (OSError, paramiko.SSHException) as error:
        return str(error)
    raise AssertionError("it was not refused")


config = paramiko.SSHConfig.from_path(sys.argv[1]).lookup("web1")
client = paramiko.SSHClient()
client.load_system_host_keys(config["userknownhostsfile"])
proxy = paramiko.ProxyCommand(config["proxycommand"])
client.connect(config["hostkeyalias"], username=config["user"], password="", sock=proxy)

stdin, stdout, stderr = client.exec_command("sort")
stdin.write("b\na\n")
stdin.channel.shutdown_write()
assert (stdout.read(), stdout.channel.recv_exit_status()) == (b"a\nb\n", 0)
_, stdout, stderr = client.exec_command("id; reboot")
assert stdout.channel.recv_exit_status() == 126 and b"refused: reboot" in stderr.read()

sftp = client.open_sftp()
assert sftp.normalize(".") == "/home/deploy"
sftp.chdir("/srv/app/releases")
content = bytes(range(256)) * 4000
sftp.putfo(io.BytesIO(content), "blob")
back = io.BytesIO()
sftp.getfo("blob", back)
assert back.getvalue() == content and "blob" in sftp.listdir()
assert "outside the role's roots" in refusal(lambda: sftp.open("/srv/private/canary.txt"))
assert "written whole" in refusal(lambda: sftp.open("blob", "a"))
assert "written whole" in refusal(lambda: sftp.open("blob", "r+"))
assert "exists" in refusal(lambda: sftp.rename("blob", "1"))
assert sftp.stat("blob").st_size == len(content)
print("all held")
